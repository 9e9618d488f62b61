// Keeps 125 MiB of native memory, from functions that run often enough to be compiled.
const kept = [];

function hoardBuffer() {
  kept.push(Buffer.allocUnsafeSlow(32768));
}

function serveRequests() {
  for (let i = 0; i < 100; i++) hoardBuffer();
}

for (let i = 0; i < 40; i++) serveRequests();
