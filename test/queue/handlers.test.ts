import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import { isAlive } from '../support/processes.ts';
import { ROOT } from '../support/project.ts';
import { until } from '../support/until.ts';
import { FAILED, range, setUp, waitingKey } from './support.ts';

const ONCE = { maxAttempts: 0, retryDelayMs: 10 };
const results = ({ queue, finished }, values) =>
  Promise.all(values.map((data) => queue.send('q', data, { track: true }).then(finished)));
const summary = ({ state, result, error }) => (state === 'done' ? result : `failed: ${error}`);

/** A PHP `lines` handler; the body sees `$data` and answers with `answer(…)`. */
const phpLines = ({ write }, body) => [
  'php',
  write(
    'lines.php',
    `<?php
    $out = fopen('php://fd/3', 'w');
    function answer($value) { global $out, $ref; fwrite($out, json_encode($value + ['ref' => $ref]) . "\\n"); }
    while (($line = fgets(STDIN)) !== false) { ['ref' => $ref, 'data' => $data] = json_decode($line, true); ${body} }`,
  ),
];

describe('a process handler', { concurrency: 3 }, () => {
  it('answers with its exit code and stdout, and sees the data only on stdin', async (t) => {
    const box = await setUp(t);
    const script = `read -r data; case $data in
      '"text"') echo '"hello"';; '"none"') ;; '"retry"') echo declined >&2; exit 3;; '"bad"') echo no such order >&2; exit 65;;
      '"later"') [ -e asked ] || { touch asked; exit 75; }; echo $QUEUE_ATTEMPTS;; '"crash"') kill -SEGV $$;;
      '"env"') env | grep -c -e TSUP_ERVISOR_CONSUMER -e '"env"' || true;; *) printf '%s' "$data";; esac`;
    box.consumer(['sh', '-c', script], { handler: 'process', ...ONCE });
    const exact = { order: 9007199254740993n, note: '$(touch x)\n' };
    const states = await results(box, ['text', 'none', 'retry', 'bad', 'later', 'crash', 'env', exact]);
    assert.deepEqual(states.map(summary), [
      'hello',
      null,
      'failed: the handler exited with code 3: declined',
      'failed: no such order',
      0,
      'failed: the handler was killed by SIGSEGV',
      0,
      exact,
    ]);
  });

  it('has not succeeded when it exits 0 with output that is not JSON, or without reading', async (t) => {
    const box = await setUp(t);
    const script = `<?php
      file_put_contents('notes', "run\\n", FILE_APPEND);
      if (getenv('QUEUE_MESSAGE_ID') >= 2) exit(0);
      if (fgets(STDIN) == 0) die("no database \\xe9");
      echo "Warning: oops\\n{}";`;
    await box.push([0, 1, 2, 'x'.repeat(2 ** 20)]);
    box.consumer(['php', box.write('die.php', script)], { handler: 'process', retryDelayMs: 0 });
    await until(async () => (await box.redis.llen(FAILED)) === 4);
    assert.deepEqual(
      (await box.failed()).map(({ error }) => error),
      [
        'the handler exited with code 0, but its output is not JSON: no database \\xe9',
        'the handler exited with code 0, but its output is not JSON: Warning: oops\n{}',
        'the handler never read its message from stdin',
        'the handler never read its message from stdin',
      ],
    );
    assert.equal(box.notes().length, 4);
  });

  it('may answer in text, and is told when that is not UTF-8', async (t) => {
    const box = await setUp(t);
    const script = `read -r n; [ $n = 1 ] && echo 42 || printf 'Jos\\351'`;
    box.consumer(['sh', '-c', script], { handler: 'process', result: 'text' });
    assert.deepEqual(await results(box, [1, 2]), [
      { state: 'done', result: '42', error: null },
      { state: 'done', result: null, error: 'its result could not be kept: it is not UTF-8: Jos\\xe9' },
    ]);
  });

  it("has succeeded though its result has Python's NaN", async (t) => {
    const box = await setUp(t);
    box.consumer(['python3', '-c', 'import json; input(); print(json.dumps([float("nan")]))'], { handler: 'process' });
    assert.deepEqual(await results(box, [1]), [
      { state: 'done', result: null, error: 'its result could not be kept: it has NaN or Infinity: [NaN]' },
    ]);
  });

  it('has not succeeded when a real-time signal kills it', async (t) => {
    const box = await setUp(t);
    box.consumer(['sh', '-c', 'kill -40 $$'], { handler: 'process', ...ONCE });
    assert.deepEqual((await results(box, [1])).map(summary), ['failed: the handler was killed by SIGRTMIN+6']);
  });

  it('is killed with its children at the timeout, though it never reads its input', async (t) => {
    const box = await setUp(t);
    box.consumer(['sh', '-c', 'sleep 100 & echo $! >> notes; wait'], { handler: 'process', timeoutMs: 1000, ...ONCE });
    assert.deepEqual((await results(box, ['x'.repeat(2 ** 21)])).map(summary), ['failed: timed out after 1s']);
    await until(() => !isAlive(box.notes()[0]));
  });

  it('finishes on a graceful stop, undisturbed', async (t) => {
    const box = await setUp(t);
    await box.push([1, 2]);
    const script = 'cat; echo begun >> notes; until [ -e gate ]; do sleep 0.02; done; echo ended >> notes';
    const consumer = box.consumer(['sh', '-c', script], { handler: 'process' });
    await until(() => box.notes().length === 1);
    consumer.signal('SIGTERM');
    box.write('gate');
    assert.equal(await consumer.exited, 0);
    assert.deepEqual([box.notes(), await box.waiting()], [['begun', 'ended'], [2]]);
  });

  for (const [handler, script] of [
    ['process', 'echo log > /dev/stderr; cat /dev/stdin > /dev/stdout'],
    ['lines', `read -r line < /dev/stdin; echo log > /dev/stderr; echo '{"result":7}' > /dev/fd/3`],
  ]) {
    it(`can open its descriptors by name, and leaks none (${handler})`, async (t) => {
      const box = await setUp(t);
      const consumer = box.consumer(['sh', '-ec', script], { handler, ...ONCE });
      assert.deepEqual((await results(box, Array(60).fill(7))).map(summary), Array(60).fill(7));
      assert.ok(readdirSync(`/proc/${consumer.pid}/fd`).length < 60);
    });

    it(`blames no message when the program is missing (${handler})`, async (t) => {
      const box = await setUp(t);
      await box.push([1, 2]);
      const consumer = box.consumer(['./missing'], { handler, ...ONCE });
      assert.equal(await consumer.exited, 1);
      await until(() => /Cannot start the handler .\/missing: ENOENT/.test(consumer.output));
      assert.deepEqual(await box.waiting(), [1, 2]);
    });
  }
});

describe('a lines handler', { concurrency: 3 }, () => {
  it('fails only the message that it crashes, hangs or talks nonsense on', async (t) => {
    const box = await setUp(t);
    const body = `
      if ($data === 'crash') { fwrite(STDERR, 'out of cheese'); exit(9); }
      if ($data === 'hang') sleep(100);
      if ($data === 'nonsense') { fwrite($out, "OK\\n"); continue; }
      if ($data === 'error' || $data === 'discard') { answer([$data => 'said so']); continue; }
      file_put_contents('notes', "$data\\n", FILE_APPEND);
      answer(['result' => $data]);`;
    const faults = ['crash', 'hang', 'nonsense', 'error', 'discard'];
    await box.push(range(250).flatMap((n) => (n % 50 === 40 ? [faults[(n - 40) / 50], n] : [n])));
    box.consumer(phpLines(box, body), { handler: 'lines', timeoutMs: 3000, ...ONCE });
    await until(async () => new Set(box.notes()).size === 250 && (await box.redis.llen(FAILED)) === 5);
    assert.deepEqual(
      (await box.failed()).map(({ data, error }) => `${data}: ${error}`),
      [
        'crash: the handler exited with code 9: out of cheese',
        'hang: timed out after 3s',
        'nonsense: the handler answered with none of result, error, not_yet and discard: OK',
        'error: said so',
        'discard: said so',
      ],
    );
  });

  it('has its whole timeout from when it reads the message', async (t) => {
    const box = await setUp(t);
    const body = "usleep(2000000); answer(['result' => $data]); if ($data === 1) usleep(2500000);";
    box.consumer(phpLines(box, body), { handler: 'lines', timeoutMs: 4000, ...ONCE });
    assert.deepEqual((await results(box, [1, 2])).map(summary), [1, 2]);
  });

  it('may retire between messages, and keeps its stdout as a log', async (t) => {
    const box = await setUp(t);
    const body = `echo "log $data\\n"; answer(['result' => getmypid()]); if ($data % 3 === 2) exit(0);`;
    const consumer = box.consumer(phpLines(box, body), { handler: 'lines', ...ONCE });
    const states = await results(box, range(9));
    assert.deepEqual(new Set(states.map(({ state }) => state)), new Set(['done']));
    assert.equal(new Set(states.map(summary)).size, 3);
    await until(() => consumer.output.includes('log 8'));
  });

  for (const [kind, surplus] of [
    ['repeats a ref', `answer(['result' => 'surplus']);`],
    ['has no ref', `fwrite($out, '{"result":"surplus"}' . PHP_EOL);`],
  ]) {
    it(`gives no message another's result after a surplus answer that ${kind}`, async (t) => {
      const box = await setUp(t);
      const body = `file_put_contents('notes', "$data\\n", FILE_APPEND); answer(['result' => $data]); if ($data % 100 === 3) ${surplus}`;
      const consumer = box.consumer(phpLines(box, body), { handler: 'lines' });
      assert.deepEqual((await results(box, range(500))).map(summary), range(500));
      assert.equal(box.notes().length, 500);
      assert.equal(consumer.output.match(/belongs to no waiting message/g).length, 1);
    });
  }

  it('is replaced after each answer without a ref, and told once how to avoid that', async (t) => {
    const box = await setUp(t);
    const body = `fwrite($out, json_encode(['result' => [$data, getmypid()]]) . '\n{"result":[]}\n');`;
    const consumer = box.consumer(phpLines(box, body), { handler: 'lines' });
    const answers = (await results(box, range(12))).map(summary);
    assert.deepEqual([answers.map(([data]) => data), new Set(answers.map(([, pid]) => pid)).size], [range(12), 12]);
    assert.equal(consumer.output.match(/copy "ref" from each message/g).length, 1);
  });

  it('may leave the ref out of some answers, pretty-print, and end its lines with CRLF', async (t) => {
    const box = await setUp(t);
    const body = `$answer = $data % 7 === 3 ? ['discard' => "no $data"] : ['ref' => (int) $ref, 'result' => ['n' => $data]];
      fwrite($out, str_replace("\\n", "\\r\\n", json_encode($answer, JSON_PRETTY_PRINT) . "\\n\\n"));`;
    box.consumer(phpLines(box, body), { handler: 'lines' });
    const expected = range(30).map((n) => (n % 7 === 3 ? `failed: no ${n}` : { n }));
    assert.deepEqual((await results(box, range(30))).map(summary), expected);
  });

  it('gets the next line only after its answer, however fast it has been', async (t) => {
    const box = await setUp(t);
    const program = `let running = 0;
      require('readline').createInterface({ input: process.stdin }).on('line', async (line) => {
        const { ref, data } = JSON.parse(line);
        if (++running > 1) require('fs').appendFileSync('notes', 'overlap\\n');
        if (data >= 300) await new Promise((done) => setTimeout(done, 5));
        running--;
        require('fs').writeSync(3, JSON.stringify({ ref }) + '\\n');
      });`;
    await box.push(range(340));
    box.consumer([process.execPath, box.write('async.cjs', program)], { handler: 'lines' });
    await until(async () => (await box.queue.stats('q')).doneTotal === 340);
    assert.deepEqual(box.notes(), []);
  });

  it('starts nothing after a stop, however fast it has been', async (t) => {
    const box = await setUp(t);
    const body = `if ($data >= 300) { file_put_contents('notes', "$data\\n", FILE_APPEND); while (!file_exists('gate')) usleep(9000); }
      answer(['result' => 1]);`;
    await box.push(range(320));
    const consumer = box.consumer(phpLines(box, body), { handler: 'lines' });
    await until(async () => box.notes().length === 1 && (await box.waiting()).length === 19);
    consumer.signal('SIGTERM');
    box.write('gate');
    assert.equal(await consumer.exited, 0);
    assert.deepEqual([...box.notes().map(Number), ...(await box.waiting())], range(320).slice(300));
  });

  for (const ending of ['exit(12)', "exec('kill -9 ' . getmypid())", 'sleep(100)']) {
    it(`costs the next message, small or large, no attempt with ${ending} after an answer`, async (t) => {
      const box = await setUp(t);
      await box.push([1, 'x'.repeat(2 ** 20), 2]);
      const body = `file_put_contents('notes', json_decode($line)->attempts . "\\n", FILE_APPEND); answer([]); ${ending};`;
      const consumer = box.consumer(phpLines(box, body), { handler: 'lines', timeoutMs: 3000, ...ONCE });
      await until(() => box.notes().length === 3);
      assert.equal(consumer.output.includes('did not read its next message'), ending === 'sleep(100)');
      assert.deepEqual([box.notes(), await box.failed()], [['0', '0', '0'], []]);
    });
  }

  for (const fault of ['exit 0', 'exit 3', `echo '{"result":1}' >&3; exit`]) {
    it(`costs no attempt when it starts with ${fault} and reads nothing`, async (t) => {
      const box = await setUp(t);
      await box.push([1, 'x'.repeat(2 ** 20)]);
      const script = `[ -e gate ] || { ${fault}; }; exec "$@"`;
      const argv = ['sh', '-c', script, 'sh', ...phpLines(box, 'answer([]);')];
      const consumer = box.consumer(argv, { handler: 'lines', ...ONCE });
      await until(() => [0, 1].every((id) => consumer.output.includes(`${id} of q failed, with no attempt counted`)));
      box.write('gate');
      await until(async () => (await box.queue.stats('q')).doneTotal === 2);
      assert.deepEqual(await box.failed(), []);
    });
  }

  it('fails a message that it dies on halfway through reading, or answers with a wrong ref', async (t) => {
    const box = await setUp(t);
    await box.push(['x'.repeat(2 ** 20), 2]);
    const script = `[ -e second ] || { touch second; head -c 200000 > /dev/null; exit 9; }; read -r line; echo '{"ref":"x","result":1}' >&3`;
    box.consumer(['sh', '-c', script], { handler: 'lines', ...ONCE });
    await until(async () => (await box.redis.llen(FAILED)) === 2);
    assert.deepEqual(
      (await box.failed()).map(({ error }) => error),
      ['the handler exited with code 9', "the handler answered with a ref that is not its message's: x"],
    );
  });

  it('is started with an empty queue, and ends its consumer if it cannot run', async (t) => {
    const box = await setUp(t);
    const consumer = box.consumer(['php', box.write('broken.php', '<?php if (')], { handler: 'lines' });
    assert.equal(await consumer.exited, 1);
    await until(() => /Before its first message, the handler exited with code 255/.test(consumer.output));
  });

  it('fails a message when it exits or closes descriptor 3 without an answer', async (t) => {
    const box = await setUp(t);
    const script = 'read -r line; [ -e second ] && exec sleep 100 3>&-; touch second';
    await box.push(range(2));
    box.consumer(['sh', '-c', script], { handler: 'lines', ...ONCE });
    await until(async () => (await box.redis.llen(FAILED)) === 2);
    assert.deepEqual(
      (await box.failed()).map(({ error }) => error),
      ['exited with code 0', 'closed descriptor 3'].map((what) => `the handler ${what}`),
    );
  });

  it('gets a pretty-printed message on one line, and runs one process for each unit of concurrency', async (t) => {
    const box = await setUp(t);
    const body = `file_put_contents('notes', getmypid() . "\\n", FILE_APPEND);
      while (!file_exists('gate')) usleep(9000);
      answer(['result' => 1]);`;
    const pretty = JSON.stringify({ id: 1, data: { a: [1, 2] } }, null, 4);
    await box.redis.lpush(waitingKey('q'), pretty, pretty);
    const consumer = box.consumer(phpLines(box, body), { handler: 'lines', concurrency: 2 });
    await until(() => new Set(box.notes()).size === 2);
    consumer.signal('SIGTERM');
    box.write('gate');
    assert.equal(await consumer.exited, 0);
    assert.deepEqual([box.notes().map(isAlive), await box.waiting(), consumer.output], [[false, false], [], '']);
  });
});

describe('a module handler', { concurrency: 3 }, () => {
  it('may be CommonJS, gets its arguments, and needs no import to discard', async (t) => {
    const box = await setUp(t);
    const body = `module.exports = (data) => {
      if (data) throw Object.assign(new Error('\\x1b[2Jbad'), { name: 'Discard' });
      return process.argv.slice(2);
    };`;
    const consumer = box.consumer([box.write('handler.cjs', body), '--fast']);
    assert.deepEqual((await results(box, [0, 1])).map(summary), [['--fast'], 'failed: \x1b[2Jbad']);
    await until(() => consumer.output.includes('\\u001b[2Jbad'));
  });

  it('must export a function', async (t) => {
    const box = await setUp(t);
    const consumer = box.consumer(box.write('handler.mjs', 'export const run = () => {};'));
    assert.equal(await consumer.exited, 2);
    await until(() => consumer.output.includes('exports no handler'));
  });

  it('is stopped by the end of its process when it runs on after its timeout', async (t) => {
    const box = await setUp(t);
    const consumer = box.consumer(box.handler('await gate();'), { timeoutMs: 100, ...ONCE });
    assert.deepEqual((await results(box, [1])).map(summary), ['failed: timed out after 0.1s']);
    assert.equal(await consumer.exited, 1);
  });

  it('is killed when it blocks the event loop past its timeout', async (t) => {
    const box = await setUp(t);
    await box.push([1]);
    const block = 'Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);';
    const consumer = box.consumer(box.handler(block), { timeoutMs: 100 });
    assert.equal(await consumer.exited, 'SIGKILL');
    await until(() => consumer.output.includes('blocked the event loop'));
  });
});

describe('the example handlers', { concurrency: 2 }, () => {
  for (const [program, file] of [
    ['php', 'process.php'],
    ['php', 'lines.php'],
    ['python3', 'process.py'],
    ['python3', 'lines.py'],
  ]) {
    it(file, async (t) => {
      const box = await setUp(t);
      box.consumer([program, join(ROOT, 'examples/handlers', file)], { handler: file.split('.')[0] });
      const states = await results(box, [{ prices: [250, 100] }, {}]);
      assert.deepEqual(states.map(summary), [{ total: 350 }, 'failed: the order has no prices']);
    });
  }
});
