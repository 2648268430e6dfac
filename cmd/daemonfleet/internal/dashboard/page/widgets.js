import {h} from './dom.js';
import {signs, states} from './model.js';

export const number = n => (n ?? 0).toLocaleString('en');
export const fraction = (part, whole) => `${number(part)}/${number(whole)}`;
export const words = phase => phase.replace(/(?<=[a-z])[A-Z]/g, letter => ' ' + letter.toLowerCase());

export const sign = state => h('span.sign', {'data-state': state, role: 'img', 'aria-label': state}, signs[state] ?? '?');
export const badge = (state, text = state) => h('span.badge', {'data-state': state}, sign(state), text);

// bar shows shares by state. The numbers are always written near it.
export function bar(counts) {
  return h('span.bar', {'aria-hidden': true}, states.toReversed().filter(state => counts[state] > 0).map(state => {
    const share = h('span', {'data-state': state});
    share.style.flexGrow = counts[state];
    return share;
  }));
}

export const tally = counts => h('span.tally', null, states.toReversed().filter(state => counts[state]).map(state =>
  h('span', {title: state}, sign(state), number(counts[state]))));

const phaseStates = {
  Complete: 'Ready', Progressing: 'Progressing', Soaking: 'Progressing', NoEvidence: 'Unknown',
  Halted: 'Failed', RollingBack: 'Failed', RolledBack: 'Failed',
};
export const phase = name => badge(phaseStates[name] ?? 'Pending', words(name));

export function waves(rollout) {
  return h('ol.waves', null, (rollout.waves ?? []).map(wave => {
    const {clusters, passed = 0, failed = 0, inFlight = 0, skipped = 0} = wave;
    const extras = [[inFlight, 'changing'], [failed, 'failed'], [skipped, 'skipped']].filter(([n]) => n).map(([n, what]) => `, ${number(n)} ${what}`);
    return h('li', {'aria-current': wave.name === rollout.wave && 'step'},
      h('strong', null, wave.name),
      bar({Ready: passed, Progressing: inFlight, Failed: failed, Unknown: skipped, Pending: clusters - passed - inFlight - failed - skipped}),
      h('span.inline', null, sign(phaseStates[wave.phase] ?? 'Pending'), words(wave.phase)),
      h('small', null, `${fraction(passed, clusters)} passed${extras.join('')}`));
  }));
}

export function images(column) {
  return h('ul.images', null, (column.images ?? []).map(({image, warmNodes, failedNodes, message}) => h('li', null,
    h('code', null, image),
    h('small', null, `${fraction(warmNodes, column.nodes)} nodes`, failedNodes > 0 && `, ${number(failedNodes)} failed`),
    bar({Ready: warmNodes, Failed: failedNodes, Pending: column.nodes - warmNodes - failedNodes}),
    message && h('small.wide', null, message))));
}
