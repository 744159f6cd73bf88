import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { test } from 'node:test';
import fc from 'fast-check';
import { splitCommand } from '../../src/import/supervisord/command.ts';
import { splitEnvironment } from '../../src/import/supervisord/keys.ts';
import { ROOT } from './support.ts';

/** For where supervisord is only unpacked. */
const env = { PYTHONPATH: join(ROOT, '.programs/root/usr/lib/python3/dist-packages') };

function askSupervisord(call, texts) {
  const script = `import json, shlex, sys
from supervisor.datatypes import dict_of_key_value_pairs
def attempt(text):
    try: return ${call}(text)
    except ValueError: return None
print(json.dumps([attempt(text) for text in json.load(sys.stdin)]))`;
  return JSON.parse(
    execFileSync('/usr/bin/python3', ['-c', script], { input: JSON.stringify(texts), encoding: 'utf8', env }),
  );
}

const textsOf = (...units) =>
  fc.sample(fc.string({ unit: fc.constantFrom(...units), maxLength: 12 }), { seed: 9, numRuns: 3000 });

test('commands are split as supervisord splits them', () => {
  const texts = textsOf('a', 'é', ' ', '\n', '\t', '"', "'", '\\', '$', '#', '=');
  assert.deepEqual(texts.map(splitCommand), askSupervisord('shlex.split', texts));
});

test('environment is split as supervisord splits it', () => {
  const texts = textsOf('A=', ',B=', 'x', '/:', '"y, z"', "'q'", '"', ' ', '\n', '@', 'é');
  assert.deepEqual(texts.map(splitEnvironment), askSupervisord('dict_of_key_value_pairs', texts));
});
