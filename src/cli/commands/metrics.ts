import type { Command } from 'commander';
import { EXIT } from '../../core/failure.ts';
import { renderMetrics } from '../../core/metrics.ts';
import { clientOf, examples } from '../context.ts';
import { write } from '../print.ts';

export function addMetricsCommand(program: Command): void {
  program
    .command('metrics')
    .summary('print Prometheus metrics')
    .description('Print metrics as Prometheus text. "metrics_listen" in the config serves the same over HTTP.')
    .addHelpText('after', examples('metrics > /var/lib/node_exporter/shop.prom'))
    .action(async (_flags: object, command: Command) => {
      const status = await clientOf(command).status([]);
      write(process.stdout, renderMetrics(status));
      if (!status.running) process.exitCode = EXIT.notRunning;
    });
}
