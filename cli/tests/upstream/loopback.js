// Preloaded into a server that would listen on every address, to keep it on a free loopback port. Sends that port.

import { Server } from "node:net";

const { listen } = Server.prototype;
Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => process.send(this.address().port));
};
