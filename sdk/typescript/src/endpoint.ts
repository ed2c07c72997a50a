// Which URLs a token may be sent to.

// `URL` has already rewritten every other spelling of an address.
const LOOPBACK = /^(localhost|\[::1\]|127(\.\d+){3})$/;

export function endpoint(address: string | URL, allowInsecureHttp = false): URL {
  const url = URL.canParse(String(address)) ? new URL(address) : undefined;
  if (url?.protocol !== "http:" && url?.protocol !== "https:") {
    throw new Error("melra_unsupported_url: expected an http or https URL");
  }
  if (url.protocol === "http:" && !LOOPBACK.test(url.hostname) && !allowInsecureHttp) {
    throw new Error("melra_insecure_url: the token would travel in clear; use https or allowInsecureHttp");
  }
  url.pathname = url.pathname.replace(/(\/mcp)?\/?$/, "/mcp");
  return url;
}
