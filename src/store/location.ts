import {
  existsSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { homedir } from 'node:os';
import { basename, dirname, join, relative, resolve } from 'node:path';
import { attempt, EXIT, Failure } from '../core/failure.ts';
import { foldersAbove, projectName } from '../core/paths.ts';
import type { Environment } from '../core/spec.ts';
import { CONFIG_NAME, configAt, configIn, nearestConfig, OTHER_CONFIG_NAME } from './find-config.ts';
import { isSameFile, logicalPath, realPath } from './paths.ts';

/** One supervisor: its config, as it was spelled when started, and where its state lives. */
export interface Location {
  readonly configFile: string;
  readonly stateDir: string;
}

export interface LocationOptions {
  readonly config?: string | undefined;
  readonly stateDir?: string | undefined;
  /** To find what a command with these variables would, in place of ours. */
  readonly env?: Environment;
}

const PRIVATE_ENTRIES = {
  socket: 'control.sock',
  setup: 'setup.json',
  snapshot: 'state.json',
  /** Exists from a deliberate stop until the next start. */
  stopped: 'stopped',
  /** Becomes `stopped` by a rename, which needs no room on the disk. */
  started: 'started',
  /** Exists for as long as runs may be alive. */
  pipes: 'pipes',
  history: 'history',
  /** A file for each alert that has not reached its URL. */
  outbox: 'outbox',
  /** The real paths that the config has had, as its symlink went from release to release. */
  releases: 'releases',
  /** What tells the config's folder from all others, whatever it is renamed to. */
  folder: 'folder',
} as const;

const MOST_RELEASES = 50;

/** Always mode 0700, even inside a `--state-dir` that others can read. */
export function privateDir(stateDir: string): string {
  return join(stateDir, 'private');
}

export function statePath(stateDir: string, entry: keyof typeof PRIVATE_ENTRIES): string {
  return join(privateDir(stateDir), PRIVATE_ENTRIES[entry]);
}

/** A symlink to the config that the state belongs to. */
function configLink(stateDir: string): string {
  return join(stateDir, 'config');
}

export function linkConfig({ configFile, stateDir }: Location): void {
  if (configOf(stateDir) === configFile) return;
  rmSync(configLink(stateDir), { force: true });
  symlinkSync(configFile, configLink(stateDir));
}

export function isInUse(stateDir: string): boolean {
  return existsSync(statePath(stateDir, 'pipes'));
}

export function isStoppedOnPurpose(stateDir: string): boolean {
  return existsSync(statePath(stateDir, 'stopped'));
}

/** What `-c` or its variable says. */
export function givenConfig({ config, env }: LocationOptions): string | undefined {
  return config ?? ((env ?? process.env).TSUP_ERVISOR_CONFIG || undefined);
}

function givenStateDir({ stateDir, env }: LocationOptions): string | undefined {
  const given = stateDir || (env ?? process.env).TSUP_ERVISOR_STATE_DIR;
  return given ? logicalPath(given) : undefined;
}

/** The config that a command means. Where there is none, it is the one that the current folder would have. */
export function configPath(options: LocationOptions): string {
  const [given, stateDir] = [givenConfig(options), givenStateDir(options)];
  if (given !== undefined) return configAt(given);
  let inUse: Location[] | undefined;
  const isRunning = (file: string): boolean => {
    inUse ??= knownLocations(options).filter((known) => isInUse(known.stateDir));
    return inUse.some((known) => known.configFile === file || readReleases(known.stateDir).includes(file));
  };
  // With a --state-dir that already has a config, the folders above are not searched.
  const nearest = stateDir && configOf(stateDir) ? undefined : nearestConfig(isRunning);
  return nearest ?? configIn(logicalPath('.'));
}

/** Any spelling of a config that resolves to the same file finds the same supervisor. */
export function locate(options: LocationOptions, asked: string = configPath(options)): Location {
  const given = givenConfig(options);
  const { configFile, stateDir } = locateFile(asked, options);
  // A shell that stood in `current/` through a deploy is in the old release, and its `$PWD` leads to the new one.
  // But `$PWD` may be stale too, so it counts only for a supervisor that has run the file that is really here.
  const byPwd = attempt(() => configAt(resolve(process.env.PWD || '/', given ?? relative(logicalPath('.'), asked))));
  if (byPwd !== undefined && byPwd === configOf(stateDir) && isConfigOf(stateDir, configFile))
    return { configFile: byPwd, stateDir };
  assertSameProject(asked, configFile, given !== undefined);
  return { configFile, stateDir };
}

/** Not under XDG_STATE_HOME, which cron would not have. */
function stateRoot({ env }: LocationOptions): string {
  return join(env?.HOME ?? homedir(), '.local/state/tsup-ervisor');
}

/** Every project that has its state in the usual place, or in the chosen one. */
export function knownLocations(options: LocationOptions): Location[] {
  const root = stateRoot(options);
  const usual = (attempt(() => readdirSync(root)) ?? []).map((name) => join(root, name));
  return [...new Set(usual.concat(givenStateDir(options) ?? []))].flatMap((stateDir) => {
    const configFile = configOf(stateDir);
    return configFile === undefined ? [] : { configFile, stateDir };
  });
}

/** Paths start at a config's folder, so links to one file in two folders are two projects. A link named with -c may be a short cut. */
function assertSameProject(asked: string, running: string, wasNamed: boolean): void {
  const isLink = (file: string): boolean => attempt(() => readlinkSync(file)) !== undefined;
  if (asked === running || !isLink(asked) || isSameFile(dirname(asked), dirname(running))) return;
  if (wasNamed && !isLink(running)) return;
  throw new Failure(
    `${asked} leads to the same file as ${running}, whose supervisor is running. To control that one, name it with -c. For a second project, copy the file.`,
    EXIT.usage,
  );
}

function locateFile(configFile: string, options: LocationOptions): Location {
  const chosenDir = givenStateDir(options);
  if (chosenDir) return inChosenDir(configFile, chosenDir, givenConfig(options) !== undefined);

  const dirNamed = (name: string): string =>
    join(stateRoot(options), `${name.slice(0, 40)}-${shortHash(configFile)}`.replace(/^\W+/, ''));
  // Version 0.1.0 named it after the config's folder, even where that is `current`.
  const earlier = dirNamed(basename(dirname(configFile)));
  const own = { configFile, stateDir: existsSync(earlier) ? earlier : dirNamed(basename(projectName(configFile))) };
  if (isInUse(own.stateDir)) return own;
  const others = knownLocations(options).flatMap(({ stateDir }) =>
    isConfigOf(stateDir, configFile) ? asKnown({ configFile, stateDir }) : [],
  );
  const inUse = others.find(({ stateDir }) => isInUse(stateDir));
  if (inUse) return inUse;
  // History and a deliberate stop carry over to another spelling, and its next start follows that spelling's symlinks.
  return configOf(own.stateDir) === undefined && others[0] ? { configFile, stateDir: others[0].stateDir } : own;
}

function inChosenDir(configFile: string, stateDir: string, wasNamed: boolean): Location {
  const known = configOf(stateDir);
  if (known === undefined || known === configFile) return { configFile, stateDir };
  if (!wasNamed && !existsSync(configFile)) return { configFile: known, stateDir };
  if (!isInUse(stateDir)) return { configFile, stateDir };
  if (isConfigOf(stateDir, configFile)) return asKnown({ configFile, stateDir });
  throw new Failure(`${stateDir} is in use for ${known}. Give each config a state directory of its own.`, EXIT.usage);
}

/** The spelling that the supervisor was started with, unless that leads nowhere any more. */
function asKnown(location: Location): Location {
  return hasMovedHere(location)
    ? location
    : { ...location, configFile: configOf(location.stateDir) ?? location.configFile };
}

/** The config of an earlier release means the same supervisor, and so does that of a folder that was renamed. */
export function isConfigOf(stateDir: string, configFile: string): boolean {
  const [real, known] = [realPath(configFile) ?? configFile, configOf(stateDir)];
  if (known === undefined) return false;
  if (realPath(known) === real || readReleases(stateDir).includes(real)) return true;
  return isReleaseBeside(configFile, known) || hasMovedHere({ configFile, stateDir });
}

/** Whether `other` is the same config in another of the releases that the `current` in `configFile` switches between. */
function isReleaseBeside(configFile: string, other: string): boolean {
  const [, link, inside] = /^(.*\/current)(\/.*)$/s.exec(configFile) ?? [];
  if (link === undefined || inside === undefined || !other.endsWith(inside)) return false;
  const releases = dirname(realPath(link) ?? link);
  // Beside the link itself there may be other projects.
  return releases !== realPath(dirname(link)) && releases === realPath(dirname(other.slice(0, -inside.length)));
}

/** A release that is started by its own path would run beside the one that `current` has, or had. */
export function assertNoOtherRelease({ configFile, stateDir }: Location): void {
  const spellings = foldersAbove(configFile)
    .map((folder) => join(dirname(dirname(folder)), 'current') + configFile.slice(folder.length))
    .filter((spelled) => isReleaseBeside(spelled, configFile));
  for (const other of spellings.length > 0 ? knownLocations({}) : [])
    if (
      other.stateDir !== stateDir &&
      isInUse(other.stateDir) &&
      spellings.some((one) => isConfigOf(other.stateDir, one))
    )
      throw new Failure(
        `another release of this project is running, from ${other.configFile}. Deploy through ${spellings[0]}.`,
      );
}

/**
 * Like `locate`, for a deploy. A supervisor deploys what its own path leads to, so this refuses a config that is
 * elsewhere, unless the shell only stands in an old release.
 */
export function locateForDeploy(options: LocationOptions): Location {
  const named = configPath(options);
  const location = locate(options, named);
  const { stateDir } = location;
  const followed = configOf(stateDir);
  const real = realPath(named) ?? named;
  if (followed === undefined || !isInUse(stateDir) || (realPath(followed) ?? followed) === real) return location;
  const isChosen = givenConfig(options) !== undefined && dirname(named) !== logicalPath('.');
  const isLeftBehind = !isChosen && realPath(followed) !== followed && readReleases(stateDir).includes(real);
  if (isLeftBehind || !existsSync(named) || hasMovedHere({ configFile: named, stateDir })) return location;
  const remedy =
    real === named ? 'Point its symlink there, and deploy through that' : `Stop it, and start it with -c ${named}`;
  throw new Failure(`the supervisor was started from ${followed}, and does not follow ${named}. ${remedy}.`);
}

/** Also for a project that has never been started. */
export function isSameConfig({ configFile, stateDir }: Location, other: string): boolean {
  return isSameFile(configFile, other) || isConfigOf(stateDir, other);
}

function hasMovedHere({ configFile, stateDir }: Location): boolean {
  if (existsSync(configOf(stateDir) ?? '')) return false;
  const recorded = attempt(() => readFileSync(statePath(stateDir, 'folder'), 'utf8'));
  return recorded !== undefined && recorded === identityOf(configFile);
}

/** An inode's number is reused, but not together with its time of birth. */
function identityOf(configFile: string): string | undefined {
  const folder = attempt(() => statSync(dirname(configFile), { bigint: true }));
  // Renaming the config from .yaml to .yml must not let its workers start a second time.
  const name = basename(configFile) === OTHER_CONFIG_NAME ? CONFIG_NAME : basename(configFile);
  return folder && [folder.dev, folder.ino, folder.birthtimeNs, name].join(':');
}

export function recordConfig({ configFile, stateDir }: Location): void {
  attempt(() => writeFileSync(statePath(stateDir, 'folder'), identityOf(configFile) ?? ''));
  const [real, earlier] = [realPath(configFile), readReleases(stateDir)];
  if (real === undefined || real === configFile || earlier.includes(real)) return;
  attempt(() => writeFileSync(statePath(stateDir, 'releases'), [...earlier, real].slice(-MOST_RELEASES).join('\0')));
}

function readReleases(stateDir: string): string[] {
  return attempt(() => readFileSync(statePath(stateDir, 'releases'), 'utf8').split('\0')) ?? [];
}

function configOf(stateDir: string): string | undefined {
  return attempt(() => readlinkSync(configLink(stateDir)));
}

/** FNV-1a. Loading `node:crypto` would add a tenth to the watchdog's run time. */
function shortHash(text: string): string {
  let hash = 0xcbf29ce484222325n;
  for (const byte of Buffer.from(text)) hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  return hash.toString(16).padStart(16, '0');
}
