// Preloaded in a Node handler; see queue/handlers/shield.ts. What it forks is left as it would be.
for (const signal of ['SIGHUP', 'SIGTERM']) process.on(signal, () => {});
process.execArgv.splice(0, 2);
