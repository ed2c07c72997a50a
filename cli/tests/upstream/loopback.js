// Preload this into a server that would listen on every address. It keeps the server on a free loopback port, and sends
// that port to the parent process.

import { Server } from "node:net";

const { listen } = Server.prototype;
Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => process.send(this.address().port));
};
