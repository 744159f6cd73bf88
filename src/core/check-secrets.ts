import type { Definition } from './definition.ts';
import { hideValues, secretsIn } from './secrets.ts';
import { secretsInCommand } from './shown-command.ts';
import type { Environment, Spec } from './spec.ts';

/** What must not get from the output of a run or of its checks to `why`, the supervisor's log or an alert. */
export function secretsOf(definition: Definition): string[] {
  const { inherited, spec } = definition;
  return [
    ...secretsIn({ ...inherited, ...spec.env }),
    ...secretsInCommands(spec),
    ...Object.values(usedByChecks(definition)),
  ];
}

/** Of its own command, and those of its checks and its backlog. */
export function secretsInCommands(spec: Spec): string[] {
  return [spec, spec.ready, spec.health, spec.backlog].flatMap((part) =>
    part && 'argv' in part ? secretsInCommand(part.argv) : [],
  );
}

/** A cause quotes the check, so a secret that was filled in is hidden there however short it is. */
export function hideInCause(cause: string, definition: Definition): string {
  const filledIn = secretsIn(usedByChecks(definition)).filter((value) => value !== '');
  return filledIn.reduce((text, value) => text.replaceAll(value, '***'), hideValues(cause, secretsOf(definition)));
}

function usedByChecks({ spec, inherited }: Definition): Environment {
  return Object.fromEntries(spec.checkVariables.map((name) => [name, spec.env[name] ?? inherited[name] ?? '']));
}
