/**
 * Asks the disk about each path once in one burst of work, such as a hundred spawns in one folder. No event can come in
 * between, so nobody can have told us of a change.
 */
export function oncePerBurst<Answer>(look: (path: string) => Answer): (path: string) => Answer {
  const answers = new Map<string, Answer>();
  return (path) => {
    if (answers.size === 0) process.nextTick(() => answers.clear());
    if (!answers.has(path)) answers.set(path, look(path));
    return answers.get(path) as Answer;
  };
}
