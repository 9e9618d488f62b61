// Keeps 125 MiB of native memory, from functions that run often enough to be compiled.
const kept = [];

function hoardBuffer() {
  kept.push(Buffer.allocUnsafeSlow(4096));
}

function serveRequests() {
  for (let i = 0; i < 100; i++) hoardBuffer();
}

for (let i = 0; i < 320; i++) serveRequests();
