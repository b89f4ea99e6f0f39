// Stow's host adapter: forwards a session's events to the `dsh-stow serve` sidecar and applies the edits it is handed.
// It holds no policy. Nothing here may throw into the host or write to stdout: either would break the session.
import { spawn, spawnSync } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { tmpdir } from 'node:os'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'

/** @import { Agent, Context, Session, SessionEvent, Tool } from './host.js' */
/** @import { Append, Description, Plan, Recalled, Request } from './protocol.js' */

export const name = 'stow'
export const inject = ['tools']

const PROTOCOL = 1
const BINARY = fileURLToPath(new URL(process.platform === 'win32' ? 'dsh-stow.exe' : 'dsh-stow', import.meta.url))
// The host's environment holds its API key. Windows cannot start a process without SystemRoot.
const ENVIRONMENT = process.env.SystemRoot ? { SystemRoot: process.env.SystemRoot } : {}
const TIMEOUT_MS = 5000
const SLOWEST_BYTES_PER_MS = 2000
const RESTART_DELAYS_MS = [0, 0, 5000, 30_000, 300_000]

/** @param {unknown} error */
const causeOf = error => error instanceof Error ? error.message : String(error)

/** One run of the sidecar. Any failure ends it, and with it every request in flight. */
class Engine {
  /** @type {Error | undefined} */
  failure
  /** @type {WeakMap<Session, number>} How many of each session's events it has been sent. */
  sent = new WeakMap()
  /** @type {Map<number, { resolve(value: any): void, reject(error: Error): void }>} */
  #waiting = new Map()
  #requests = 0
  #unansweredBytes = 0
  #child = spawn(BINARY, ['serve'], { env: ENVIRONMENT, stdio: ['pipe', 'pipe', 'ignore'], windowsHide: true })

  constructor() {
    const { stdin, stdout } = this.#child.on('error', error => this.stop(error))
    this.#child.on('exit', (code, signal) => this.stop(new Error(`it exited with ${signal ?? code}`)))
    for (const pipe of [stdin, stdout]) /** @type {import('node:net').Socket} */ (pipe).on('error', error => this.stop(error)).unref()
    createInterface({ input: stdout }).on('line', line => this.#receive(line)).on('error', error => this.stop(error))
    this.#child.unref()
  }

  /** @param {Request & { id?: number }} request */
  send(request) {
    const line = JSON.stringify(request) + '\n'
    this.#unansweredBytes += line.length
    if (!this.failure) this.#child.stdin.write(line)
  }

  /** @param {Request} request @returns {Promise<any>} */
  async ask(request) {
    if (this.failure) throw this.failure
    const id = ++this.#requests
    this.send({ ...request, id })
    // Deferring lets an answer that arrived while the host was busy be read first.
    const giveUp = () => setImmediate(() => this.#waiting.has(id) && this.stop(new Error('it did not answer in time')))
    const timer = setTimeout(giveUp, TIMEOUT_MS + this.#unansweredBytes / SLOWEST_BYTES_PER_MS)
    try {
      return await new Promise((resolve, reject) => this.#waiting.set(id, { resolve, reject }))
    } finally {
      clearTimeout(timer)
    }
  }

  /** @param {Error} failure */
  stop(failure) {
    this.failure ??= failure
    this.#child.kill('SIGKILL')
    for (const { reject } of this.#waiting.values()) reject(this.failure)
    this.#waiting.clear()
  }

  /** @param {string} line */
  #receive(line) {
    try {
      const { id, ok, error } = JSON.parse(line)
      const waiter = this.#waiting.get(id)
      if (!waiter) throw new Error('nobody asked')
      this.#waiting.delete(id)
      if (!this.#waiting.size) this.#unansweredBytes = 0
      if (error === undefined) waiter.resolve(ok)
      else waiter.reject(new Error(error))
    } catch {
      this.stop(new Error('it broke the protocol'))
    }
  }
}

/** Keeps a sidecar running and up to date with each session. */
class Link {
  /** @type {Engine | undefined} */
  #engine
  #failures = 0
  #startedAt = 0
  /** @type {WeakMap<Session, { events: SessionEvent[], loaded: Promise<void> }>} */
  #logs = new WeakMap()
  #ctx
  #start

  /** @param {Context} ctx @param {Request} start */
  constructor(ctx, start) {
    this.#ctx = ctx
    this.#start = start
    ctx.on('session/event', (session, event) => {
      const log = this.#logs.get(session)
      if (log) log.events[event.seq] = event
    })
    ctx.on('session/disposed', session => {
      if (this.#engine?.sent.delete(session)) this.#engine.send({ session: session.id, do: 'close' })
    })
    ctx.effect(() => () => this.#engine?.stop(new Error('the plugin was unloaded')))
  }

  /** @param {Session} session @param {Request['do']} action @returns {Promise<any>} */
  async ask(session, action) {
    const events = await this.#eventsOf(session)
    const engine = this.#running()
    if (!engine.sent.has(session)) engine.send({ session: session.id, do: { open: session.header } })
    for (const event of events.slice(engine.sent.get(session))) {
      // Stream chunks and display metadata repeat the messages, and are most of a log.
      if (event.type === 'assistant/chunk') continue
      engine.send({ session: session.id, do: { event: { ...event, data: { ...event.data, stream: undefined, meta: undefined } } } })
    }
    engine.sent.set(session, events.length)
    const answer = await engine.ask({ session: session.id, do: action })
    this.#failures = 0
    return answer
  }

  #running() {
    if (this.#engine && !this.#engine.failure) return this.#engine
    const delay = RESTART_DELAYS_MS[Math.min(this.#failures, RESTART_DELAYS_MS.length - 1)] ?? 0
    if (Date.now() - this.#startedAt < delay) throw this.#engine?.failure ?? new Error('it did not start')
    this.#failures++
    this.#startedAt = Date.now()
    const engine = this.#engine = new Engine()
    engine.ask(this.#start).catch(error => engine.stop(error))
    return engine
  }

  /** @param {Session} session */
  async #eventsOf(session) {
    let log = this.#logs.get(session)
    if (!log) {
      /** @type {SessionEvent[]} */
      const events = []
      const loaded = historyOf(this.#ctx, session).then(history => history.forEach(event => events[event.seq] = event))
      loaded.catch(() => this.#logs.delete(session))
      this.#logs.set(session, log = { events, loaded })
    }
    await log.loaded
    return log.events
  }
}

/** @param {Context} ctx @param {Session} session @returns {Promise<readonly SessionEvent[]>} */
async function historyOf(ctx, session) {
  if (session.events) return session.events
  const query = ctx.get('sessionQuery')
  // Deprecated, but all that the sdk-minimal profile has.
  if (!query) return session.snapshotEvents()
  const lease = await query.observeSession(session.id, { projectionMode: 'none' })
  try {
    return lease.events
  } finally {
    lease[Symbol.dispose]()
  }
}

/**
 * The sessions whose results a fork has inherited, nearest first.
 * @param {Context} ctx @param {Session} session
 */
async function ancestorsOf(ctx, { header }) {
  /** @type {string[]} */
  const ids = []
  while (header.isSeeded && header.parentSession && !ids.includes(header.parentSession)) {
    ids.push(header.parentSession)
    // A deleted ancestor only ends the line.
    const lease = await ctx.get('sessionQuery')?.observeSession(header.parentSession, { projectionMode: 'none' }).catch(() => {})
    if (!lease) break
    header = lease.header
    lease[Symbol.dispose]()
  }
  return ids
}

/**
 * Synchronous, so that nothing can move the surface between the check and the last write.
 * @param {Context} ctx @param {Session} session @param {Append[]} appends
 */
function write(ctx, session, appends) {
  if (!appends.length) return
  const position = new Map(session.surface.nodes.map((seq, at) => [seq, at]))
  const isSpan = (/** @type {number[]} */ seqs) => seqs.every((seq, at) => position.get(seq) === (position.get(seqs[0] ?? -1) ?? NaN) + at)
  if (!appends.every(({ intent }) => isSpan(intent.sourceEventSeqs))) return

  const measured = ctx.get('tokenMeter')?.measure(session).nodes
  const tokens = measured && new Map(measured.map(node => [node.seq, node.heuristicTokens ?? node.tokens]))
  for (const { type, data, intent } of appends) {
    const seqs = intent.sourceEventSeqs
    // The host's context gauge needs the hidden span's price, in the host's own estimate.
    if (tokens) session.append('compaction/prune', {
      shadowedRange: { start: seqs[0], end: seqs.at(-1) },
      shadowedSeqs: seqs,
      shadowedTokenCount: seqs.reduce((sum, seq) => sum + (tokens.get(seq) ?? 0), 0),
    })
    session.append(type, { ...data, id: randomUUID() }, intent)
  }
}

/** @param {Context} ctx @param {unknown} settings @param {(text: string, topic?: string) => void} warn */
function mount(ctx, settings, warn) {
  /** @type {Request} */
  const start = { do: { start: { protocol: PROTOCOL, settings, temp: tmpdir() } } }
  const input = JSON.stringify({ ...start, id: 0 }) + '\n'
  const run = spawnSync(BINARY, ['serve'], { input, env: ENVIRONMENT, timeout: TIMEOUT_MS, killSignal: 'SIGKILL', encoding: 'utf8', windowsHide: true })
  if (run.error) throw run.error
  /** @type {{ ok?: Description, error?: string }} */
  const { ok: description, error } = JSON.parse(run.stdout)
  if (!description) throw new Error(error)
  if (!description.active) return

  const link = new Link(ctx, start)
  /** @param {Agent} agent */
  const modeOf = agent => ctx.tools.get('run_code', agent) ? 'code' : 'direct'
  /** @type {Tool[]} */
  const tools = description.tools.map(schema => ({
    ...schema,
    output: { schema: { type: 'string' }, render: (_args, text) => [{ type: 'text', text }] },
    isConcurrencySafe: () => true,
    async execute(args, { agent }) {
      if (!agent) throw new Error(`${schema.name} works only inside an agent's session`)
      const spills = { root: ctx.get('spillStore')?.root, ancestors: await ancestorsOf(ctx, agent.session) }
      /** @type {Recalled} */
      const { text, isError } = await link.ask(agent.session, { tool: { name: schema.name, arguments: args ?? {}, reach: modeOf(agent), spills } })
      if (isError) throw new Error(text)
      return text
    },
  }))
  /** @param {Agent} agent */
  const canRecall = agent => tools.every(tool => ctx.tools.get(tool.name, agent)?.execute === tool.execute)

  // Offered at the first input rather than at load: by then every other plugin has claimed its
  // names, and a second claim would stop a 0.1.x host from booting.
  const locator = new RegExp(description.locatorPattern)
  const offered = new WeakSet()
  /** @param {Agent} agent */
  function offerTools(agent) {
    const scope = description?.toolsForAll ? ctx : agent.ctx
    if (offered.has(scope)) return
    const holdsLocator = () => agent.session.deriveMessages().some(({ content }) => locator.test(content[0]?.text ?? ''))
    if (scope !== ctx && !holdsLocator()) return
    offered.add(scope)
    if (canRecall(agent)) return
    const taken = tools.find(tool => ctx.tools.get(tool.name, agent))
    if (taken) return warn(`another plugin owns the tool ${taken.name}, so nothing will be sealed; \`dsh-stow doctor\` names it`)
    for (const tool of tools) scope.tools.register(tool)
  }

  /** @param {unknown} failure */
  const goOnAsStock = failure => warn(`failed, so the host goes on as stock: ${causeOf(failure)}`, 'failure')
  ctx.on('agent/inbox/claimed', ({ agent }) => {
    try {
      offerTools(agent)
    } catch (failure) {
      goOnAsStock(failure)
    }
  })
  // Prepended, so that a seal comes before the host's compaction and can avert it.
  ctx.on('agent/pre-step', async ({ agent, signal }, next) => {
    try {
      const { surface } = agent.session
      const generation = surface.replaceGeneration
      /** @type {Plan} */
      const { appends, warnings } = await link.ask(agent.session, { step: { reach: canRecall(agent) ? modeOf(agent) : null } })
      for (const warning of warnings) warn(`session ${agent.session.id}: ${warning}`)
      if (!signal.aborted && surface.replaceGeneration === generation) write(ctx, agent.session, appends)
    } catch (failure) {
      goOnAsStock(failure)
    }
    return next()
  }, { prepend: true })
}

/** @param {Context} ctx @param {unknown} settings */
export function apply(ctx, settings) {
  const said = new Set()
  /** @param {string} text */
  function warn(text, topic = text) {
    if (!said.has(topic)) console.error(`stow: ${text}`)
    said.add(topic)
  }
  try {
    mount(ctx, settings ?? null, warn)
  } catch (error) {
    warn(`not active, so the host goes on as stock: ${causeOf(error)}. Run \`dsh-stow doctor\`.`)
  }
}
