// An HTTP server on loopback with a cache of 200 buffers, and its own client.
const http = require("http");
const cache = new Map();
const server = http.createServer((request, response) => {
  cache.set(request.url, Buffer.alloc(20000, request.url));
  if (cache.size > 200) cache.delete(cache.keys().next().value);
  response.end(cache.get(request.url));
});
server.keepAliveTimeout = 0;
server.listen(0, "127.0.0.1", async () => {
  const agent = new http.Agent({ keepAlive: true });
  const target = { host: "127.0.0.1", port: server.address().port, agent };
  for (let page = 0; page < 8000; page++)
    await new Promise((done) => http.get({ ...target, path: `/${page}` }, (reply) => reply.resume().on("end", done)));
  console.log("served 8000");
  agent.destroy();
  server.close();
});
