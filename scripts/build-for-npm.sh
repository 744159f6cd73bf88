# npm's `prepare`. For `npm install -g GIT_URL`, npm passes -g on to the install that should get the build's tools.
# That one gets none, and links npm's temporary clone in the package's place, so building here would not help.
if [ ! -e node_modules/.bin/tsx ]; then
  echo 'The build tools are missing. In a checkout, run "npm ci" first. To install globally from git, run:' >&2
  echo '  npm install -g "$(npm pack --silent GIT_URL)"' >&2
  exit 1
fi
exec npm run build
