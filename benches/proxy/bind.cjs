// supergateway listens on every interface and has no flag against that. Loaded first, this keeps it on $BIND.
const { Server } = require("node:net");

const listen = Server.prototype.listen;
/** @type {(port: number, listening: () => void) => Server} */
Server.prototype.listen = function (port, listening) {
  return listen.call(this, port, process.env.BIND ?? "127.0.0.1", listening);
};
