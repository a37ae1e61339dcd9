import { $, call, element, setText, showBadge, showList } from './page.js';

const fault = $('#fault');

export function showBreaker({ state, failureRate, nextTryInMs }) {
  const nextTry =
    nextTryInMs > 0 ? `It tries again in ${Math.ceil(nextTryInMs / 1000)} s.` : 'It tries again with the next text.';
  const meanings = {
    closed: 'Texts go to the provider as usual.',
    open: `Too many texts failed, so none goes to the provider for now. Durable ones wait. ${nextTry}`,
    'half-open': 'A few texts go through, to see whether the provider is back.',
  };
  showBadge($('#breaker'), state, state);
  setText($('#breaker-meaning'), meanings[state]);
  setText($('#failure-rate'), String(Math.round(failureRate)));
}

export function showSimulator({ fault: { mode, honoursKey }, calls, phones }) {
  $('#simulator').hidden = false;
  setText($('#calls'), String(calls));
  if (!fault.contains(document.activeElement)) {
    fault.elements.mode.value = mode;
    fault.elements.honoursKey.checked = honoursKey;
  }
  const latest = Object.entries(phones).slice(-20).reverse();
  const items = latest.map(([phone, texts]) => ({ id: `${phone} ${texts.length}`, phone, texts }));
  showList($('#phones'), items, ({ phone, texts }) => {
    const item = element('div');
    item.append(element('dt', phone), ...texts.map((text) => element('dd', text)));
    return item;
  });
}

fault.onchange = () => {
  const { mode, honoursKey } = fault.elements;
  void call('PUT', 'front-desk/simulator', { mode: mode.value, honoursKey: honoursKey.checked });
};
