/** A prerelease comes before its release. */
export function isOlder(version: string, other: string): boolean {
  const compare = new Intl.Collator('en', { numeric: true }).compare;
  const split = (text: string): string[] => text.replace(/\+.*/, '').split(/-(.*)/);
  const [[release = '', tag], [otherRelease = '', otherTag]] = [split(version), split(other)];
  if (release !== otherRelease) return compare(release, otherRelease) < 0;
  return tag !== undefined && (otherTag === undefined || compare(tag, otherTag) < 0);
}
