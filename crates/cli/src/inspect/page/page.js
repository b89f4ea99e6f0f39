// Draws the report. Log text only ever becomes text nodes.

/** @typedef {{ requests: number, usage: Usage, usd: number, unpriced_requests: number }} Bill */
/** @typedef {{ miss: number, hit: number, output: number }} Usage */
/** @typedef {{ stock_usd: number, net_usd: number, lookups: number }} Saving */
/** @typedef {Bill & { id: string, parent: string | null, project: string | null, is_child: boolean, peak_input: number, context: Record<string, number>, estimated_saving: Saving | null }} Session */
/** @typedef {{ number: number, seq: number, at: { turn: number, step: number }, usage: Usage | null, usd: number | null, sizes: number[], stock: number, marks: Record<string, boolean>, broken: { why: string, cause: string, tokens: number, usd: number | null } | null }} Call */
/** @typedef {{ seq: number, author: string, parts: { kind: string, text: string }[], hides: number[] }} Passage */
/** @typedef {{ requests: Call[], findings: { severity: string, rule: string, seq: number, message: string, excerpts?: string[] }[], nodes: Passage[] | null }} Detail */

/** @type {{ summary: any, details: Detail[], fillings: [string, string][] }} */
const { summary, details, fillings } = JSON.parse(document.getElementById('data').textContent)
/** @type {Session[]} */
const sessions = summary.sessions

const CHART = { width: 1000, height: 380, left: 48, right: 12, top: 14, bottom: 58 }
/** @type {[string, string, string, (call: Call) => unknown][]} */
const MARKS = [
  ['▲', 'seal', 'stow', call => call.marks.sealed],
  ['■', 'compaction', 'context', call => call.marks.compacted],
  ['●', 'recovery', 'prompts', call => call.marks.recovered],
  ['✕', 'cache break', 'bad', call => call.broken && !['seal', 'compaction'].includes(call.broken.cause)],
]

/** @param {Element} element @param {object} attributes @param {unknown[]} children */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value)
  for (const child of children.flat(2)) if (child || child === 0) element.append(child)
  return element
}
/** @type {(tag: string, attributes?: object, ...children: unknown[]) => Element} */
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children)
/** @type {typeof html} */
const svg = (tag, attributes = {}, ...children) => fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children)

const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 }).format
const usd = (/** @type {number} */ amount) => `${amount < 0 ? '−' : ''}$${Math.abs(amount).toFixed(Math.abs(amount) < 1 ? 4 : 2)}`
const cost = (/** @type {Bill} */ bill) => bill.requests && bill.unpriced_requests === bill.requests ? 'unpriced' : usd(bill.usd) + (bill.unpriced_requests ? '+' : '')
const sum = (/** @type {number[]} */ numbers) => numbers.reduce((a, b) => a + b, 0)
const most = (/** @type {number[]} */ numbers) => numbers.reduce((a, b) => Math.max(a, b), 0)
const plural = (/** @type {number} */ count, /** @type {string} */ noun) => `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`
const card = (/** @type {string} */ title, /** @type {unknown[]} */ ...content) => html('section', {}, html('h2', {}, title), content)

/** @param {string[]} head @param {unknown[][]} rows */
const table = (head, rows, kind = '') => html('table', { class: kind },
  html('tr', {}, head.map(name => html('th', { scope: 'col' }, name))), rows.map(row => html('tr', {}, row.map(cell => html('td', {}, cell)))))

/** @param {Bill} bill @param {Saving | null} saving @param {string[]} last */
function tiles(bill, saving, last) {
  const tile = (name, value, note, kind = '') => html('div', { class: 'tile' }, html('span', {}, name), html('b', { class: kind }, value), html('span', {}, note))
  const { miss, hit, output } = bill.usage
  return html('div', { class: 'tiles' },
    tile('Bill', cost(bill), plural(bill.requests, 'request')),
    saving && tile('Net saving, estimated', `${Math.round(100 * saving.net_usd / (saving.stock_usd || 1))}%`,
      `${usd(saving.net_usd)} of ${usd(saving.stock_usd)}`, saving.net_usd < 0 ? 'bad' : 'good'),
    tile('Input tokens', compact(miss + hit), `${Math.round(100 * hit / (miss + hit || 1))}% cached · ${compact(output)} output`),
    tile(...last))
}

/** @param {Record<string, number>} context @param {unknown[]} more */
function legend(context, ...more) {
  const total = sum(Object.values(context))
  return html('div', { class: 'legend' }, fillings.filter(([key]) => context[key]).map(([key, name]) =>
    html('span', {}, html('i', { style: `background: var(--${key})` }), `${name} ${Math.round(100 * context[key] / total)}%`)), more)
}

function overview() {
  const group = (title, bills, order) => card(`By ${title}`, table([title, 'requests', 'miss', 'hit', 'output', 'cost'],
    Object.entries(bills).sort(order).map(([name, bill]) => [name, bill.requests, compact(bill.usage.miss), compact(bill.usage.hit), compact(bill.usage.output), cost(bill)])))
  const dearest = ([, a], [, b]) => b.usd - a.usd
  const breaks = summary.sessions.flatMap(session => session.cache_breaks)
  return [
    tiles(summary.total, summary.estimated_saving, ['Cache breaks', String(breaks.length), `${compact(sum(breaks.map(one => one.tokens)))} tokens billed again`]),
    card('What fills the context',
      html('div', { class: 'share' }, fillings.map(([key]) => html('div', { style: `flex: ${summary.context[key]}; background: var(--${key})` }))),
      legend(summary.context)),
    group('project', summary.projects, dearest), group('day', summary.days, ([a], [b]) => b.localeCompare(a)), group('model', summary.models, dearest),
  ]
}

/** Round values from 0 that reach `limit` in a few steps. @param {number} limit */
function ticks(limit) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(limit, 5) / 5))
  const step = [1, 2, 5, 10].map(factor => factor * unit).find(step => step * 6 >= limit)
  return Array.from({ length: Math.ceil(limit / step) + 1 }, (_, at) => at * step)
}

/** @param {Call[]} calls @param {boolean} withStock @param {(at: number, isChosen: boolean) => void} point */
function chart(calls, withStock, point) {
  const { width, height, left, right, top, bottom } = CHART
  const levels = ticks(most(calls.map(call => Math.max(sum(call.sizes), withStock ? call.stock : 0))) || 1)
  const x = at => +(left + at * (width - left - right) / calls.length).toFixed(2)
  const y = tokens => +(height - bottom - tokens * (height - top - bottom) / levels.at(-1)).toFixed(1)
  const steps = level => calls.map((call, at) => `V${y(level(call))}H${x(at + 1)}`).join('')
  const area = (level, attributes) => svg('path', { d: `M${left},${y(0)}${steps(level)}V${y(0)}Z`, ...attributes })
  const cursor = svg('line', { class: 'cursor', y1: top, y2: y(0), visibility: 'hidden' })

  // One mark stands for all that would overlap it.
  const marks = MARKS.flatMap(([sign, , colour, applies], row) => {
    let last = -Infinity
    return calls.map((call, at) => applies(call) && x(at) - last >= 7 && svg('text',
      { x: last = x(at + 0.5), y: y(0) + (row ? 25 : 13), 'text-anchor': 'middle', style: `fill: var(--${colour}); font-size: 10px` }, sign))
  })
  const picture = svg('svg', { viewBox: `0 0 ${width} ${height}`, tabindex: 0, role: 'slider', 'aria-label': 'Request', 'aria-valuemin': 1, 'aria-valuemax': calls.length, 'aria-valuenow': calls.length },
    levels.map(level => [svg('line', { class: 'grid', x1: left, x2: width - right, y1: y(level), y2: y(level) }), svg('text', { x: left - 8, y: y(level) + 4, 'text-anchor': 'end' }, compact(level))]),
    ticks(calls.length).filter(at => at && at <= calls.length).map(at => svg('text', { x: x(at - 0.5), y: height - 16, 'text-anchor': 'middle' }, calls[at - 1].number)),
    svg('text', { x: left, y: height - 16 }, 'request'),
    withStock && area(call => call.stock, { class: 'spared' }),
    fillings.map(([key], layer) => area(call => sum(call.sizes.slice(0, layer + 1)), { class: 'layer', style: `fill: var(--${key})` })).reverse(),
    withStock && [
      svg('polyline', { class: 'stock', points: calls.map((call, at) => `${x(at + 0.5)},${y(call.stock)}`).join(' ') }),
      svg('text', { class: 'label', x: width - right - 8, y: Math.max(y(calls.at(-1).stock) - 8, 10), 'text-anchor': 'end' }, 'without Stow'),
    ],
    marks, cursor)

  let current = calls.length - 1
  function move(at, isChosen) {
    current = Math.max(0, Math.min(calls.length - 1, at))
    fill(cursor, { x1: x(current + 0.5), x2: x(current + 0.5), visibility: 'visible' }, [])
    picture.setAttribute('aria-valuenow', current + 1)
    point(current, isChosen)
  }
  function under({ clientX }) {
    const box = picture.getBoundingClientRect()
    return Math.floor(((clientX - box.left) / box.width * width - left) / (width - left - right) * calls.length)
  }
  picture.addEventListener('pointermove', event => move(under(event), false))
  picture.addEventListener('click', event => move(under(event), true))
  picture.addEventListener('keydown', event => {
    const page = Math.ceil(calls.length / 20)
    const by = { ArrowLeft: -1, ArrowRight: 1, PageUp: page, PageDown: -page, Home: -Infinity, End: Infinity, Enter: 0 }[event.key]
    if (by === undefined) return
    event.preventDefault()
    move(current + by, event.key === 'Enter')
  })
  return picture
}

/** @param {Call} call @param {boolean} withStock */
function reading({ number, at, usage, usd: price, sizes, stock, marks, broken }, withStock) {
  const events = Object.keys(marks).filter(mark => marks[mark])
  return [
    `Request ${number} (turn ${at.turn}, step ${at.step}): ${compact(sum(sizes))} tokens${withStock ? `, against ${compact(stock)} without Stow` : ''}.`,
    usage && `${compact(usage.miss)} miss, ${compact(usage.hit)} hit, ${compact(usage.output)} output${price === null ? '' : `, ${usd(price)}`}.`,
    events.length && `Just ${events.join(' and ')}.`,
    broken && `${compact(broken.tokens)} billed again${broken.usd === null ? '' : ` (${usd(broken.usd)})`}: ${broken.why}.`,
  ].filter(Boolean).join(' ')
}

/** Its text is put in only when it is opened. @param {Passage} node @param {Map<number, Passage>} bySeq */
function passage(node, bySeq) {
  const text = node.parts.find(part => part.kind !== 'reasoning')?.text ?? ''
  const box = html('details', { class: node.hides.length ? 'replaces' : '' }, html('summary', {}, html('b', {}, node.author), html('span', {}, text.slice(0, 200))))
  const originals = seqs => seqs.flatMap(seq => bySeq.get(seq).hides.length ? originals(bySeq.get(seq).hides) : [seq])
  box.addEventListener('toggle', () => fill(box, {}, [
    node.parts.map(part => html('pre', { class: part.kind, tabindex: 0 }, part.text)),
    node.hides.length > 0 && [html('p', {}, 'What it hid:'), ...originals(node.hides).map(seq => passage(bySeq.get(seq), bySeq))],
  ]), { once: true })
  return box
}

/** @param {Passage[]} nodes @param {number} before */
function surface(nodes, before) {
  const shown = []
  for (const node of nodes.filter(node => node.seq < before)) {
    shown.splice(node.hides.length ? shown.findLastIndex(other => other.seq === node.hides[0]) : shown.length, node.hides.length, node)
  }
  const bySeq = new Map(nodes.map(node => [node.seq, node]))
  return shown.filter(node => node.parts.length).map(node => passage(node, bySeq))
}

/** @param {Session} session @param {Detail} detail */
function sessionView(session, { requests, findings, nodes }) {
  const withStock = Boolean(session.estimated_saving)
  const line = html('p', { id: 'reading', 'aria-live': 'polite' })
  const seen = html('section', { id: 'seen' })
  /** @param {number} at @param {boolean} isChosen */
  function point(at, isChosen) {
    line.textContent = reading(requests[at], withStock)
    if (!isChosen) return
    seen.replaceChildren(html('h2', {}, `What the model saw at request ${requests[at].number}`))
    fill(seen, {}, nodes ? [html('p', {}, 'Click the chart, or use its arrow keys and Enter, to open another.'), surface(nodes, requests[at].seq)] : [
      table(['part', 'tokens'], fillings.map(([, name], layer) => [name, compact(requests[at].sizes[layer])])),
      html('p', {}, 'This page holds no text of this session. To include it, make the page with --text and the session\'s id.')])
  }
  if (requests.length) point(requests.length - 1, true)
  const plot = html('div', {}, requests.length > 0 && chart(requests, withStock, point))
  const comparing = html('input', { type: 'checkbox', checked: '' })
  comparing.addEventListener('change', () => plot.replaceChildren(chart(requests, comparing.checked, point)))
  const signs = MARKS.filter(mark => requests.some(mark[3])).map(([sign, name, colour]) => html('span', {}, html('span', { style: `color: var(--${colour})` }, sign), ` ${name}`))
  return [
    tiles(session, session.estimated_saving, ['Largest request', compact(session.peak_input), withStock ? `${compact(most(requests.map(call => call.stock)))} without Stow` : 'tokens']),
    requests.length > 0 && html('section', {},
      html('div', { class: 'title' }, html('h2', {}, 'Context size by request, in tokens'), withStock && html('label', {}, comparing, ' Compare with the stock host')),
      plot, legend(session.context, signs), line),
    findings.length > 0 && html('section', {}, html('details', findings.length > 5 ? {} : { open: '' }, html('summary', {}, html('b', {}, plural(findings.length, 'finding'))),
      table(['severity', 'rule', 'seq', 'what happened'], findings.map(({ severity, rule, seq, message, excerpts = [] }) =>
        [html('span', { class: severity }, severity), rule, seq, [message, ...excerpts.map(text => html('p', {}, text))]]), 'words'))),
    requests.length > 0 && seen,
  ]
}

function listSessions() {
  const ids = new Set(sessions.map(session => session.id))
  const listed = new Set()
  const family = (session, isChild) => listed.has(session) || !listed.add(session) ? [] : [
    html('a', { href: `#${sessions.indexOf(session)}`, class: isChild ? 'child' : '', title: session.id }, html('b', {}, session.id), html('span', {}, cost(session)),
      html('small', {}, `${session.estimated_saving ? 'with Stow · ' : ''}${plural(session.requests, 'request')} · ${session.project ?? ''}`)),
    ...sessions.filter(other => other.is_child && other.parent === session.id).flatMap(child => family(child, true)),
  ]
  const isRoot = session => !session.is_child || !ids.has(session.parent)
  const order = sessions.toSorted((a, b) => isRoot(b) - isRoot(a) || b.usd - a.usd || b.requests - a.requests)
  return [html('a', { href: '#all' }, html('b', {}, 'Overview'), html('span', {}, cost(summary.total))), order.flatMap(session => family(session, false))]
}

function show() {
  const at = (location.hash || (sessions.length === 1 ? '#0' : '#all')).slice(1)
  for (const link of document.querySelectorAll('nav a')) link.ariaCurrent = link.hash === `#${at}` ? 'page' : null
  const view = document.getElementById('view')
  view.replaceChildren()
  fill(view, {}, /^\d+$/.test(at) && sessions[at] ? sessionView(sessions[at], details[at]) : overview())
}

document.getElementById('scope').textContent = `${plural(sessions.length, 'session')}, from the host's own logs`
document.getElementById('theme').addEventListener('click', () => {
  const { style } = document.documentElement
  const isDark = style.colorScheme ? style.colorScheme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches
  style.colorScheme = isDark ? 'light' : 'dark'
})
fill(document.getElementById('sessions'), {}, listSessions())
addEventListener('hashchange', show)
show()
