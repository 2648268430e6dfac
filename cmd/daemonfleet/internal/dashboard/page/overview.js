import {h} from './dom.js';
import {badge, images, number, phase, waves, words} from './widgets.js';

const maxCards = 6;

export function totals({rows, columns}) {
  const daemonSets = columns.filter(c => c.kind === 'DaemonSet');
  const sum = (items, value) => items.reduce((total, item) => total + (value(item) ?? 0), 0);
  const ready = items => items.filter(item => item.state === 'Ready').length;
  const registered = rows.filter(row => row.state);
  const tile = (title, part, whole) => h('div.card', null,
    h('small', null, title), h('strong', null, number(part), whole !== undefined && h('span', null, ` of ${number(whole)}`)));
  return [
    registered.length || !rows.length ? tile('Clusters connected', ready(registered), registered.length) : tile('Clusters', rows.length),
    tile('DaemonSets ready', ready(daemonSets), daemonSets.length),
    tile('Pods ready', sum(daemonSets, c => c.readyNodes), sum(daemonSets, c => c.nodes)),
    tile('Clusters with a failure', rows.filter(row => row.worst === 'Failed').length),
  ];
}

// These reasons say more about a rollout than its phase, which may be Progressing or Complete all the while.
const overridesPhase = column => ['StandIn', 'CountingNodes', 'CoverageLossHeld', 'CatchingUp'].includes(column.reason);

function rolloutCard(column, heading) {
  const {rollout} = column;
  const [state, message] = overridesPhase(column)
    ? [badge(column.state, words(column.reason)), column.message]
    : [phase(rollout.phase), rollout.message];
  return h('article.card.rollout', null,
    heading(column, `rollout of ${column.revision}`, state), waves(rollout), message && h('small', null, message));
}

// activity has a card for each rollout in waves that is under way, then for each WarmImage.
export function activity({columns}) {
  const rolling = columns.filter(c => c.rollout &&
    (overridesPhase(c) || (c.rollout.waves?.length > 1 && c.rollout.phase !== 'Complete')));
  const warm = columns.filter(c => c.kind === 'WarmImage').sort((a, b) => (a.state === 'Ready') - (b.state === 'Ready'));
  const all = [...rolling, ...warm];
  const heading = (column, what, state) => h('div.heading', null,
    h('h2', null, h('button', {'data-column': column.key}, column.name)), h('small', null, what), state);
  return [
    all.slice(0, maxCards).map(c => c.rollout
      ? rolloutCard(c, heading)
      : h('article.card', null, heading(c, 'warm images', badge(c.state)), images(c))),
    all.length > maxCards && h('small.wide', null, `${all.length - maxCards} more: choose a column of the grid to see its waves or images.`),
  ];
}
