// Stow's host adapter: forwards a session's events to the `dsh-stow serve` sidecar and applies the edits it is handed.
// It holds no policy. Nothing here may throw into the host or write to stdout: either would break the session.
import { spawn } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { tmpdir } from 'node:os'
import { createInterface } from 'node:readline'
import { fileURLToPath } from 'node:url'

/** @import { Agent, Context, Session, SessionEvent, Tool, ToolSchema } from './host.js' */
/** @import { Append, Description, Moment, Offer, Plan, Reach, Reply, Request } from './protocol.js' */

export const name = 'stow'
export const inject = ['tools']

const PROTOCOL = 1
const MOUNTED = Symbol.for('dsh-stow.mounted')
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
  /** @type {{ engine: Engine, description: Promise<Description>, startedAt: number } | undefined} */
  #run
  #failures = 0
  /** @type {WeakMap<Session, { events: SessionEvent[], loaded: Promise<void> }>} */
  #logs = new WeakMap()
  #ctx
  #settings

  /** @param {Context} ctx @param {unknown} settings */
  constructor(ctx, settings) {
    this.#ctx = ctx
    this.#settings = settings
    ctx.on('session/event', (session, event) => {
      const log = this.#logs.get(session)
      if (log) log.events[event.seq] = event
    })
    ctx.on('session/disposed', session => {
      if (this.#run?.engine.sent.delete(session)) this.#run.engine.send({ session: session.id, do: 'close' })
    })
    ctx.effect(() => () => {
      this.#failures = Infinity
      this.#run?.engine.stop(new Error('the plugin was unloaded'))
    })
  }

  /** @returns {Promise<Description>} */
  async describe() {
    return this.#running().description
  }

  /** @param {Session} session @param {Request['do']} action @returns {Promise<any>} */
  async ask(session, action) {
    const { engine, description } = this.#running()
    await description
    await this.#update(engine, session)
    const answer = await engine.ask({ session: session.id, do: action })
    this.#failures = 0
    return answer
  }

  /** @param {Engine} engine @param {Session} session @returns {Promise<void>} */
  async #update(engine, session) {
    const { id, header } = session
    const parent = header.origin === 'subagent' ? this.#ctx.get('agents')?.get(header.parentSession ?? '')?.session : undefined
    if (parent) await this.#update(engine, parent)
    const events = await this.eventsOf(session)
    if (!engine.sent.has(session)) engine.send({ session: id, do: { open: header } })
    for (const event of events.slice(engine.sent.get(session))) {
      // Stream chunks and display metadata repeat the messages, and are most of a log. A failure is in its last chunk.
      if (event.type === 'assistant/chunk') continue
      const stream = event.type === 'assistant/attempt' ? event.data.stream?.slice(-1) : undefined
      engine.send({ session: id, do: { event: { ...event, data: { ...event.data, stream, meta: undefined } } } })
    }
    engine.sent.set(session, events.length)
    if (header.origin === 'subagent') engine.send({ session: id, do: { parent: parent?.id ?? null } })
  }

  #running() {
    if (this.#run?.engine.failure) {
      const delay = RESTART_DELAYS_MS[Math.min(this.#failures, RESTART_DELAYS_MS.length - 1)] ?? 0
      if (this.#failures === Infinity || Date.now() - this.#run.startedAt < delay) throw this.#run.engine.failure
    } else if (this.#run) {
      return this.#run
    }
    this.#failures++
    const engine = new Engine()
    const description = engine.ask({ do: { start: { protocol: PROTOCOL, settings: this.#settings, temp: tmpdir() } } })
    description.catch(error => engine.stop(error))
    return this.#run = { engine, description, startedAt: Date.now() }
  }

  /** @param {Session} session */
  async eventsOf(session) {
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
 * Synchronous, so that nothing can move the surface between the check and the last write. False if it had moved.
 * @param {Context} ctx @param {Session} session @param {Append[]} appends @param {readonly SessionEvent[]} events
 */
function write(ctx, session, appends, events) {
  const position = new Map(session.surface.nodes.map((seq, at) => [seq, at]))
  const isSpan = (/** @type {number[]} */ seqs = []) => seqs.every((seq, at) => position.get(seq) === (position.get(seqs[0] ?? -1) ?? NaN) + at)
  if (!appends.every(({ intent }) => isSpan(intent.sourceEventSeqs))) return false

  const measured = ctx.get('tokenMeter')?.measure(session).nodes
  const tokens = measured && new Map(measured.map(node => [node.seq, node.heuristicTokens ?? node.tokens]))
  for (const { type, data, at, intent } of appends) {
    const seqs = intent.sourceEventSeqs
    const whole = at ? withAt(events[seqs?.[0] ?? -1]?.data, at, data) : { ...data, id: randomUUID() }
    // The host's context gauge needs the hidden span's price, in the host's own estimate.
    if (seqs && tokens) session.append('compaction/prune', {
      shadowedRange: { start: seqs[0], end: seqs.at(-1) },
      shadowedSeqs: seqs,
      shadowedTokenCount: seqs.reduce((sum, seq) => sum + (tokens.get(seq) ?? 0), 0),
    })
    session.append(type, whole, intent)
  }
  return true
}

/** @param {any} tree @param {(string | number)[]} path @param {object} value @returns {object} */
function withAt(tree, [key, ...rest], value) {
  return key === undefined ? value : Object.assign(Array.isArray(tree) ? [...tree] : { ...tree }, { [key]: withAt(tree[key], rest, value) })
}

/** @param {Context} ctx @param {Agent} agent @returns {Reach} */
const modeOf = (ctx, agent) => ctx.tools.get('run_code', agent) ? 'code' : 'direct'

/** Tools that are registered once for all, and masked for each agent that is not to have them. */
class Toolset {
  /** @type {Tool[] | undefined} Empty if another plugin owns one of the names. */
  #tools
  /** @type {WeakMap<Agent, { lift(): void, isAllowed: boolean }>} */
  #masks = new WeakMap()
  #ctx

  /** @param {Context} ctx */
  constructor(ctx) {
    this.#ctx = ctx
  }

  /**
   * Done at an agent's first step and not at load: by then every other plugin has claimed its names,
   * and a second claim would stop a 0.1.x host from booting. Returns a name that is taken, if one is.
   * @param {Agent} agent @param {Tool[]} tools
   */
  register(agent, tools) {
    const taken = tools.find(tool => this.#ctx.tools.get(tool.name, agent))
    this.#tools = taken ? [] : tools
    for (const tool of this.#tools) this.#ctx.tools.register(tool)
    return taken?.name
  }

  get isRegistered() {
    return this.#tools !== undefined
  }

  /** True if that changed anything. @param {Agent} agent @param {boolean} isWanted */
  offer(agent, isWanted) {
    const mask = this.#masks.get(agent)
    if (!this.#tools?.length || isWanted === !mask) return false
    mask?.lift()
    this.#masks.delete(agent)
    if (!isWanted) this.#masks.set(agent, { isAllowed: this.reaches(agent), lift: agent.ctx.tools.restrict({ deny: this.#tools.map(tool => tool.name) }) })
    return true
  }

  /** Whether the agent can call them, or could if it were offered them. @param {Agent} agent */
  reaches(agent) {
    const isOurs = (/** @type {Tool} */ tool) => this.#ctx.tools.get(tool.name, agent)?.execute === tool.execute
    return this.#masks.get(agent)?.isAllowed ?? Boolean(this.#tools?.length && this.#tools.every(isOurs))
  }
}

/** @param {Context} ctx @param {Link} link @param {ToolSchema} schema @returns {Tool} */
function toolOf(ctx, link, schema) {
  /** @type {WeakMap<object, object[]>} By the call's arguments, since a tool's value is its text alone. */
  const contents = new WeakMap()
  return {
    ...schema,
    output: { schema: { type: 'string' }, render: (args, text) => contents.get(args) ?? [{ type: 'text', text }] },
    isConcurrencySafe: () => true,
    async execute(args, { agent }) {
      if (!agent) throw new Error(`${schema.name} works only inside an agent's session`)
      const spills = { root: ctx.get('spillStore')?.root, ancestors: await ancestorsOf(ctx, agent.session) }
      /** @type {Reply} */
      const { text, content, isError } = await link.ask(agent.session, { tool: { name: schema.name, arguments: args ?? {}, reach: modeOf(ctx, agent), spills } })
      if (isError) throw new Error(text)
      if (content) contents.set(args, content)
      return text
    },
  }
}

/** @param {Context} ctx @param {unknown} settings @param {(text: string, topic?: string) => void} warn */
function mount(ctx, settings, warn) {
  const link = new Link(ctx, settings)
  /** @param {unknown} failure */
  const goOnAsStock = failure => warn(`the host goes on as stock: ${causeOf(failure)}. Run \`dsh-stow doctor\`.`, 'failure')
  link.describe().catch(goOnAsStock)

  const recall = new Toolset(ctx)
  /** @type {WeakMap<Agent, { offer: Offer, asOf: number }>} */
  const offers = new WeakMap()
  /** Moves on whenever an offer may have changed: at a command, and at a write. */
  let epoch = 0

  /** True if the agent's tools have changed. @param {Agent} agent */
  async function offerTools(agent) {
    let known = offers.get(agent)
    const asOf = epoch + agent.session.surface.replaceGeneration
    if (known?.asOf !== asOf) offers.set(agent, known = { asOf, offer: await link.ask(agent.session, 'offer') })
    const { recallTools } = await link.describe()
    const isNew = !recall.isRegistered
    const taken = isNew && recall.register(agent, recallTools.map(schema => toolOf(ctx, link, schema)))
    if (taken) warn(`another plugin owns the tool ${taken}, so Stow only recovers; \`dsh-stow doctor\` names it`)
    return recall.offer(agent, known.offer.recall) || isNew
  }

  /** @type {WeakSet<object>} */
  const reassembling = new WeakSet()
  // The tool list is fixed before this hook, so after a change it has to be assembled again.
  ctx.on('system-prompt/assemble', async (_assembly, context, next) => {
    const { agent } = context
    if (!agent || reassembling.has(context) || !await offerTools(agent).catch(goOnAsStock)) return next()
    reassembling.add(context)
    return ctx.get('systemPrompt')?.assemble(context) ?? next()
  }, { prepend: true })

  /** True if it wrote anything. @param {{ agent: Agent, signal: AbortSignal }} step @param {Moment} moment */
  async function edit({ agent, signal }, moment) {
    try {
      const { session } = agent
      const generation = session.surface.replaceGeneration
      /** @type {Plan} */
      const { appends, warnings } = await link.ask(session, { plan: { moment, reach: recall.reaches(agent) ? modeOf(ctx, agent) : null } })
      for (const warning of warnings) warn(`session ${session.id}: ${warning}`)
      if (!appends.length) return false
      const events = await link.eventsOf(session)
      if (signal.aborted || session.surface.replaceGeneration !== generation || !write(ctx, session, appends, events)) return false
      // The next request's tool list is fixed already, but a call that the new text spells out must work.
      epoch++
      await offerTools(agent)
      return true
    } catch (failure) {
      goOnAsStock(failure)
      return false
    }
  }

  // Prepended, so that a seal comes before the host's compaction and can avert it, and a recovery comes after it.
  ctx.on('agent/pre-step', async (step, next) => {
    await edit(step, 'step')
    const decision = await next()
    if (decision.kind === 'enter') await edit(step, 'request')
    return decision
  }, { prepend: true })

  /** @type {WeakMap<Agent, string>} */
  const retried = new WeakMap()
  ctx.on('agent/request-error', async (request, next) => {
    const { agent, turn, step, failure } = request
    const isTooLarge = failure.status === 413 || failure.code === 'CONTEXT_WINDOW_EXCEEDED'
    /** @param {Moment} moment */
    async function sealsForRetry(moment) {
      if (!isTooLarge || retried.get(agent) === `${turn}.${step}` || !await edit(request, moment)) return undefined
      retried.set(agent, `${turn}.${step}`)
      return { kind: 'retry' }
    }
    const action = await sealsForRetry('refused') ?? await next() ?? await sealsForRetry('abandoned')
    if (action?.kind === 'retry') await edit(request, 'request')
    return action
  }, { prepend: true })

  ctx.inject(['commands'], scope => scope.get('commands')?.register({
    name,
    description: 'Show what Stow has saved in this session, or switch it',
    input: { hint: '[on | off]' },
    async handler({ agent, rawInput }) {
      epoch++
      /** @type {Reply} */
      const { text, isError } = await link.ask(agent.session, { command: rawInput }).catch(failure => ({ text: `Stow is not running: ${causeOf(failure)}`, isError: true }))
      return { kind: isError ? 'error' : 'success', text }
    },
  }))
}

/** @param {Context} ctx @param {{ activationMode?: unknown } | undefined} settings */
export function apply(ctx, settings) {
  const said = new Set()
  /** @param {string} text */
  function warn(text, topic = text) {
    if (!said.has(topic)) console.error(`stow: ${text}`)
    said.add(topic)
  }
  // Stow may be installed both as a row and as a package.
  if (settings?.activationMode === 'off' || Reflect.get(globalThis, MOUNTED)) return
  try {
    ctx.effect(() => {
      Reflect.set(globalThis, MOUNTED, true)
      return () => Reflect.set(globalThis, MOUNTED, false)
    })
    mount(ctx, settings ?? null, warn)
  } catch (error) {
    warn(`not active, so the host goes on as stock: ${causeOf(error)}. Run \`dsh-stow doctor\`.`)
  }
}
