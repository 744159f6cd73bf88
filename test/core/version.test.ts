import assert from 'node:assert/strict';
import { test } from 'node:test';
import { isOlder } from '../../src/core/version.ts';

test('versions are ordered by number, with a prerelease before its release', () => {
  const versions = ['0.2.0', '0.2.1', '0.10.0', '1.0.0-rc.2', '1.0.0-rc.10', '1.0.0'];
  for (const [at, one] of versions.entries())
    for (const [otherAt, other] of versions.entries())
      assert.equal(isOlder(one, other), at < otherAt, `${one} ${other}`);
});
