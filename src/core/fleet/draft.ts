import { raise } from '../incidents.ts';
import type { EventName } from '../spec.ts';
import type { ExitRecord } from '../status.ts';
import type { Clock, Effect, Reminder } from './events.ts';
import { groupOf, instanceOf } from './queries.ts';
import { type Fleet, type Group, type Instance, type InstanceKey, newInstance } from './state.ts';

type Writable<Value> = { -readonly [Key in keyof Value]: Value[Key] };

export interface GroupDraft extends Writable<Omit<Group, 'instances' | 'extras'>> {
  instances: Instance[];
  extras: Map<number, Instance>;
}

/**
 * The next fleet while one step works on it. A part is copied when it is first written, so the fleet that the step
 * was given stays as it is, and a step costs what it touches.
 */
export class Draft {
  readonly fleet: Writable<Omit<Fleet, 'groups'>> & { groups: Group[] };
  readonly effects: Effect[] = [];
  /** The groups that have to be looked at again, each with the instances that changed, or null for all of them. */
  unsettled = new Map<string, InstanceKey[] | null>();
  /** The instances whose timers and checks may have to change, by serial. */
  readonly changed = new Map<number, InstanceKey>();
  saving: 'no' | 'soon' | 'now' | 'durable' = 'no';
  private readonly copies = new Set<Group>();

  constructor(
    private readonly before: Fleet,
    readonly clock: Clock,
  ) {
    this.fleet = { ...before, groups: before.groups as Group[] };
  }

  /** For a group that is known to be there. */
  group(name: string): Group {
    const group = groupOf(this.fleet, name);
    if (!group) throw new Error(`the fleet has no ${name}`);
    return group;
  }

  instance(key: InstanceKey): Instance | undefined {
    return instanceOf(groupOf(this.fleet, key.name), key);
  }

  /** The copy to write to. It stays the same object for the rest of the step. */
  edit(name: string): GroupDraft {
    const group = this.group(name);
    if (this.copies.has(group)) return group as GroupDraft;
    const copy = { ...group, instances: [...group.instances], extras: new Map(group.extras) };
    this.copies.add(copy);
    this.ownGroups()[this.fleet.positions.get(name) ?? -1] = copy;
    this.save('soon');
    return copy;
  }

  /** Like `edit`, for a change that may matter to each of its instances. */
  touch(name: string): GroupDraft {
    this.unsettled.set(name, null);
    return this.edit(name);
  }

  update(key: InstanceKey, changes: Partial<Instance>): Instance {
    const group = this.edit(key.name);
    const instance = { ...(instanceOf(group, key) as Instance), ...changes };
    if (group.extras.has(key.serial)) group.extras.set(key.serial, instance);
    else group.instances[key.index] = instance;
    if (!this.unsettled.has(key.name)) this.unsettled.set(key.name, []);
    this.unsettled.get(key.name)?.push(instance);
    this.changed.set(key.serial, instance);
    return instance;
  }

  /** Saved at once, so that the next supervisor knows the serial in the name of its FIFO. */
  createInstance(name: string, index: number, wanted: boolean): Instance {
    this.save('now');
    return newInstance({ name, index, serial: this.fleet.nextSerial++ }, wanted);
  }

  setGroups(groups: Group[]): void {
    this.fleet.groups = groups;
    this.fleet.positions = new Map(groups.map(({ name }, position) => [name, position]));
    this.save('soon');
  }

  save(when: 'soon' | 'now' | 'durable'): void {
    const urgency = ['no', 'soon', 'now', 'durable'];
    if (urgency.indexOf(when) > urgency.indexOf(this.saving)) this.saving = when;
  }

  emit(effect: Effect): void {
    this.effects.push(effect);
  }

  /** In place of an earlier reminder of the same type for that worker or job. */
  remind(type: Extract<Reminder, { name: string }>['type'], name: string, inMs: number): void {
    this.emit({ type: 'remind', event: { type, name }, at: this.clock.now + inMs });
  }

  note(name: string | null, text: string): void {
    this.emit({ type: 'note', name, text });
  }

  /** Alerts once for each incident of a worker or job, however many crashes it has. */
  alert(name: string, event: EventName, summary: string, exit: ExitRecord | null = null): void {
    const incidents = raise(this.group(name).incidents, event, this.clock.wall);
    if (!incidents) return;
    this.edit(name).incidents = incidents;
    this.emit({ type: 'alert', event, name, summary, exit });
  }

  private ownGroups(): Group[] {
    if (this.fleet.groups === this.before.groups) this.fleet.groups = this.before.groups.slice();
    return this.fleet.groups;
  }
}
