# Run in a mount namespace of its own. The command sees copies of /etc/passwd and /etc/group, so the
# users that tests add there never exist on the machine, however the run ends.
set -euo pipefail
TEST_ACCOUNTS=$(mktemp -d)
export TEST_ACCOUNTS
trap 'rm -r "$TEST_ACCOUNTS"' EXIT
for file in passwd group; do
  cp "/etc/$file" "$TEST_ACCOUNTS"
  mount --bind "$TEST_ACCOUNTS/$file" "/etc/$file"
done
"$@"
