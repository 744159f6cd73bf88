import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, test } from 'node:test';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { parse } from 'yaml';
import { createProject, ROOT } from '../support/project.ts';

const pages = ['README.md', ...readdirSync(join(ROOT, 'docs')).map((name) => `docs/${name}`)];
const textOf = (page) => readFileSync(join(ROOT, page), 'utf8');
const fitsSchema = new Ajv2020({ allowUnionTypes: true, strictTypes: false }).compile(
  JSON.parse(textOf('dist/schema.json')),
);

/** Creates empty stand-ins for the scripts, programs and env files that an example names. */
function addStandIns(project, { workers, jobs, defaults }) {
  for (const { script, command, env_file = [], cwd = '.' } of Object.values({
    defaults: defaults ?? {},
    ...workers,
    ...jobs,
  })) {
    const program = [command ?? []].flat()[0]?.split(' ')[0];
    const files = [
      script,
      program && (program.includes('/') ? join(cwd, program) : `bin/${program}`),
      join(cwd, '.keep'),
      env_file,
    ]
      .flat()
      .filter(Boolean);
    for (const file of files) {
      assert.ok(project.path(file).startsWith(project.dir), `${file}: an example uses relative paths`);
      project.write(file, '', 0o755);
    }
  }
}

describe('the manual', { concurrency: 2 }, () => {
  for (const page of pages) {
    for (const [index, [, yaml]] of [...textOf(page).matchAll(/^```ya?ml\n(.*?)^```/gms)].entries()) {
      test(`example ${index + 1} of ${page} passes check and the JSON Schema`, async (t) => {
        // `check` looks at the config's Redis, and that of an example is not ours.
        const project = createProject(t, null);
        project.configure(yaml.replace(/^redis: .*/m, `redis: unix://${project.path('no-redis.sock')}`));
        addStandIns(project, parse(yaml));
        await project.ok(['check'], { env: { PATH: `${project.path('bin')}:${process.env.PATH}` } });
        assert.ok(fitsSchema(parse(yaml)), JSON.stringify(fitsSchema.errors));
      });
    }
  }

  test('the JSON Schema refuses unknown keys and wrong types, and allows x- keys', () => {
    const worker = (settings) => ({ workers: { a: { command: 'x', ...settings } } });
    for (const wrong of [
      { wrokers: {} },
      worker({ instance: 2 }),
      worker({ restart: 'often' }),
      worker({ log: { keep: [] } }),
      worker({ schedule: '@daily' }),
    ]) {
      assert.ok(!fitsSchema(wrong), JSON.stringify(wrong));
    }
    assert.ok(fitsSchema({ 'x-base': { any: 1 }, ...worker({ autostart: '${ON}', env: { PORT: 80 } }) }));
  });

  test('every link leads to a file and a heading', () => {
    for (const page of pages) {
      for (const [link, path, anchor] of textOf(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)/g)) {
        const target = path ? join(dirname(page), path) : page;
        assert.ok(existsSync(join(ROOT, target)), `${page}: ${link}`);
        if (!anchor) continue;
        const anchors = [...textOf(target).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
          title
            .toLowerCase()
            .replace(/[^\w -]/g, '')
            .replaceAll(' ', '-'),
        );
        assert.ok(anchors.includes(anchor), `${page}: ${link}`);
      }
    }
  });

  test('every command has examples in its help, and a line in the list of commands', async (t) => {
    const project = createProject(t, null);
    const [, list] = (await project.ok(['--help'])).stdout.split(/^(?:Set up|Examples):$/m);
    const commands = [...list.matchAll(/^ {2}(\w+)/gm)].map(([, name]) => name).filter((name) => name !== 'help');
    assert.ok(commands.length > 15);
    for (const command of commands) {
      assert.ok(textOf('docs/commands.md').includes(`\`${command}`), command);
      assert.match(
        (await project.ok([command, ...(command === 'queue' ? ['send'] : []), '--help'])).stdout,
        /Examples:/,
      );
    }
  });
});
