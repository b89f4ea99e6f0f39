// Stow's host adapter: forwards a session's events to the `dsh-stow serve` sidecar and applies the edits it is handed.
// It holds no policy. Nothing here may throw into the host or write to stdout: either would break the session.
import { exec, spawn } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { existsSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'

/** @import { Agent, Context, Execution, Message, Session, SessionEvent, Tool, ToolSchema } from './host.js' */
/** @import { Append, Attempt, Description, Moment, Offer, Plan, Probed, Reach, Reply, Request, Verdict } from './protocol.js' */

export const name = 'stow'
export const inject = ['tools']

const PROTOCOL = 1
const MOUNTED = Symbol.for('dsh-stow.mounted')
const BINARY = fileURLToPath(new URL(process.platform === 'win32' ? 'dsh-stow.exe' : 'dsh-stow', import.meta.url))
// The host's environment holds its API key. Windows cannot start a process without SystemRoot; the rest name the host's home.
const ENVIRONMENT = Object.fromEntries(['SystemRoot', 'DSH_HOME', 'HOME', 'USERPROFILE'].map(key => [key, process.env[key]]))
const TIMEOUT_MS = 5000
const RECALL_TIMEOUT_MS = 60_000
const MAX_RETRIES = 8
const SLOWEST_BYTES_PER_MS = 2000
const RESTART_DELAYS_MS = [0, 0, 5000, 30_000, 300_000]
const BATCH_EVENTS = 100
const PROBE_LIMITS = { timeout: 30_000, maxBuffer: 1 << 20 }
// All that a guarded session may call while there is no engine to judge.
const OPEN_WITHOUT_ENGINE = ['read', 'read_image', 'grep', 'glob', 'ask_user_question', 'recall_turn', 'recall_step', 'recall_search', 'expand_result']

/** @param {unknown} error */
const causeOf = error => error instanceof Error ? error.message : String(error)

/** @param {Context} ctx */
const liveAgents = ctx => ctx.get('agents')?.list() ?? []

/** A child's parent, if that is live. @param {Context} ctx @param {Session} session */
const parentOf = (ctx, { header }) => header.origin === 'subagent' ? ctx.get('agents')?.get(header.parentSession ?? '') : undefined

/** Whether it only repeats what the messages hold. In format 0 a failure is in a chunk alone. @param {SessionEvent} event */
const isRepeat = ({ type, data }) => type === 'tool/call' || type === 'assistant/chunk' && !data?.chunk?.reason?.failure

/** Without its stream and display metadata, which are most of a log. A failure is in the last chunk. @param {SessionEvent} event */
const lean = ({ data, ...event }) =>
  ({ ...event, data: { ...data, stream: event.type === 'assistant/attempt' ? data?.stream?.slice?.(-1) : undefined, meta: undefined } })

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
    // Not `readline`, which also ends a line at U+2028, as JSON does not.
    let rest = ''
    stdout.setEncoding('utf8').on('data', (/** @type {string} */ text) => {
      const lines = text.split('\n')
      lines[0] = rest + lines[0]
      rest = lines.pop() ?? ''
      for (const line of lines) this.#receive(line)
    })
    this.#child.unref()
  }

  /** @param {(Request & { id?: number })[]} requests */
  send(...requests) {
    const lines = requests.map(request => JSON.stringify(request) + '\n').join('')
    this.#unansweredBytes += lines.length
    if (!this.failure) this.#child.stdin.write(lines)
  }

  /** A request that `mayBeSlow` has no time limit of its own. @param {Request} request @returns {Promise<any>} */
  async ask(request, mayBeSlow = false) {
    if (this.failure) throw this.failure
    const id = ++this.#requests
    this.send({ ...request, id })
    // Deferring lets an answer that arrived while the host was busy be read first.
    const giveUp = () => setImmediate(() => this.#waiting.has(id) && this.stop(new Error('it did not answer in time')))
    const checkAlive = () => this.ask({ do: 'ping' }).catch(() => {})
    const timer = setInterval(mayBeSlow ? checkAlive : giveUp, TIMEOUT_MS + this.#unansweredBytes / SLOWEST_BYTES_PER_MS)
    if (mayBeSlow) timer.unref()
    try {
      return await new Promise((resolve, reject) => this.#waiting.set(id, { resolve, reject }))
    } finally {
      clearInterval(timer)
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
    const answer = await engine.ask({ session: session.id, do: action }, typeof action === 'object' && 'tool' in action)
    this.#failures = 0
    return answer
  }

  /** @param {Engine} engine @param {Session} session @returns {Promise<void>} */
  async #update(engine, session) {
    const { id, header } = session
    const parent = parentOf(this.#ctx, session)?.session
    if (parent) await this.#update(engine, parent)
    const events = await this.eventsOf(session)
    if (!engine.sent.has(session)) {
      engine.send({ session: id, do: { open: header } })
      engine.sent.set(session, 0)
    }
    // In batches, so that a resumed history is read while the rest is written, and other sessions go on meanwhile.
    for (let from; (from = engine.sent.get(session) ?? Infinity) < events.length;) {
      const batch = events.slice(from, from + BATCH_EVENTS)
      engine.sent.set(session, from + batch.length)
      engine.send(...batch.filter(event => !isRepeat(event)).map(event => ({ session: id, do: { event: lean(event) } })))
      if (batch.length === BATCH_EVENTS) await new Promise(setImmediate)
    }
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
    const whole = at ? withAt(events[seqs?.[0] ?? -1]?.data, at, data) : { ...data, id: data.id + randomUUID() }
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
    // A mask is on the agent's own context, where it would outlive a reload.
    ctx.effect(() => () => liveAgents(ctx).forEach(agent => this.#masks.get(agent)?.lift()))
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

/** @param {ToolSchema} schema @param {boolean} isConcurrencySafe @param {(agent: Agent, args: object, signal: AbortSignal) => Promise<Reply>} answer @returns {Tool} */
function toolOf(schema, isConcurrencySafe, answer) {
  /** @type {WeakMap<object, object[]>} By the call's arguments, since a tool's value is its text alone. */
  const contents = new WeakMap()
  return {
    ...schema,
    output: { schema: { type: 'string' }, render: (args, text) => contents.get(args) ?? [{ type: 'text', text }] },
    isConcurrencySafe: () => isConcurrencySafe,
    async execute(args, { agent, signal }) {
      if (!agent) throw new Error(`${schema.name} works only inside an agent's session`)
      const { text, content, isError } = await answer(agent, args ?? {}, signal)
      if (isError) throw new Error(text)
      if (content) contents.set(args, content)
      return text
    },
  }
}

/** @param {Context} ctx @param {Link} link @param {ToolSchema} schema */
const recallToolOf = (ctx, link, schema) => toolOf(schema, true, async (agent, args, signal) => {
  const spills = { root: ctx.get('spillStore')?.root, ancestors: await ancestorsOf(ctx, agent.session) }
  const answer = link.ask(agent.session, { tool: { name: schema.name, arguments: args, reach: modeOf(ctx, agent), spills } })
  const answered = new AbortController()
  const tooLong = { text: 'That took too long. Try a simpler pattern.', isError: true }
  const patience = sleep(RECALL_TIMEOUT_MS, tooLong, { signal: AbortSignal.any([signal, answered.signal]) })
  return Promise.race([answer, patience]).finally(() => answered.abort())
})

/** @param {Link} link @param {ToolSchema} schema */
const guardToolOf = (link, schema) => toolOf(schema, false, (agent, args) =>
  link.ask(agent.session, { control: { name: schema.name, arguments: args } }).catch(failure => ({ text: withoutEngine(failure), isError: true })))

/** @param {unknown} failure */
const withoutEngine = failure => `Guarded mode refuses changes while Stow's engine cannot judge them: ${causeOf(failure)}. `
  + 'Retry once. If that fails, tell the user to run `dsh-stow doctor`, or /stow guard off to go on unguarded.'

/**
 * Runs one of the user's probes here, since the sidecar has no environment and must never wait.
 * @param {string} command @param {string} cwd @param {AbortSignal} signal @returns {Promise<Probed>}
 */
function probe(command, cwd, signal) {
  const env = Object.fromEntries(Object.entries(process.env).filter(([key]) => !key.endsWith('API_KEY')))
  return new Promise(resolve => exec(command, { ...PROBE_LIMITS, cwd, env, signal, killSignal: 'SIGKILL', windowsHide: true }, (error, stdout, stderr) =>
    resolve(error ? { Err: `${error.signal ?? error.code} ${stderr}` } : { Ok: stdout })).stdin?.end())
}

/** Guarded mode's hooks: they carry each call to the engine, and its verdict back. Unlike the others they fail closed. */
class Gate {
  /** @type {WeakMap<Session, Message[]>} Out of the inbox, and not yet in the log. */
  #claimed = new WeakMap()
  /** @type {WeakMap<Execution, 'read' | 'change'>} */
  #admitted = new WeakMap()
  /** @type {WeakSet<Session>} Those that may hold their workspace's lock. */
  #writers = new WeakSet()
  /** @type {WeakMap<Session, Promise<unknown>>} */
  #reports = new WeakMap()
  #ctx
  #link

  /** @param {Context} ctx @param {Link} link @param {(agent: Agent) => Promise<boolean>} isGuarded */
  constructor(ctx, link, isGuarded) {
    this.#ctx = ctx
    this.#link = link
    // Outermost, so that no other plugin can turn the call into a different one.
    ctx.on('tools/pre-execute', async (call, next) => {
      if (!call.agent || !await isGuarded(call.agent)) return next()
      const refusal = await link.describe().then(({ alteredCall }) => alteredCall).catch(withoutEngine)
      for (const [key, value] of Object.entries({ name: call.name, arguments: call.arguments })) {
        Reflect.defineProperty(call, key, { get: () => value, set() { throw new Error(refusal) }, configurable: false })
      }
      return next()
    }, { prepend: true })
    // Innermost, so that no wait for the host's own approvals lies between the verdict and the tool.
    ctx.on('tools/execute', async (call, next) => {
      if (call.agent && await isGuarded(call.agent)) await this.#admit(call, call.agent)
      return next()
    })
    ctx.on('tools/result', (call, { isError }) => {
      const verdict = this.#admitted.get(call)
      if (verdict && call.agent) this.#report(call.agent.session, { finish: { id: call.callId, isChange: verdict === 'change', isError } })
    })
    ctx.on('agent/inbox/claimed', ({ agent: { session }, message }) => void this.#claimed.set(session, [...this.#claimed.get(session) ?? [], message]))
    ctx.on('session/event', (session, { type, data }) => {
      if (type === 'user/message') this.#claimed.set(session, this.#claimed.get(session)?.filter(({ id }) => id !== data.id) ?? [])
      if (type === 'turn/end' || type === 'assistant/message') this.#claimed.delete(session)
      // Any request brings the engine the turn's end, at which it lets go of the lock.
      if (type === 'turn/end' && this.#writers.delete(session)) this.#report(session, 'offer')
    })
  }

  /** A report that is lost leaves a file unread or a change unsettled, so the gate errs towards refusing. @param {Session} session @param {Request['do']} action */
  #report(session, action) {
    this.#reports.set(session, Promise.resolve(this.#reports.get(session)).then(() => this.#link.ask(session, action)).catch(() => {}))
  }

  /** @param {Agent} agent @returns {Attempt['inboxes']} */
  #inboxes({ session, inbox }) {
    const authors = (/** @type {readonly Message[]} */ messages) => messages.map(message => message.source.kind)
    const parent = parentOf(this.#ctx, session)
    const own = { nextStep: authors([...this.#claimed.get(session) ?? [], ...inbox.nextStep]), nextTurn: authors(inbox.nextTurn) }
    return [own, ...parent ? this.#inboxes(parent) : []]
  }

  /** Throws the refusal, which the host makes the call's result. @param {Execution} call @param {Agent} agent */
  async #admit(call, agent) {
    const { callId, name, signal } = call
    const { session } = agent
    // The host's tools go back to the session's first folder if the current one is gone.
    const cwd = [this.#ctx.get('workingDirectory')?.get(session), session.header.cwd].find(path => path && existsSync(path)) ?? process.cwd()
    /** @type {Omit<Attempt, 'inboxes'>} */
    const attempt = { id: callId, rootId: call.rootCallId, name, arguments: call.arguments, cwd, probes: {}, isApproved: false }
    await this.#reports.get(session)
    for (;;) {
      /** @type {Verdict} */
      const answer = await this.#link.ask(session, { gate: { ...attempt, inboxes: this.#inboxes(agent) } }).catch(failure =>
        OPEN_WITHOUT_ENGINE.includes(name) ? { verdict: 'pass' } : { verdict: 'refuse', with: withoutEngine(failure) })
      switch (answer?.verdict) {
        case 'probe':
          for (const command of answer.with) attempt.probes[command] = await probe(command, session.header.cwd ?? cwd, signal)
          continue
        case 'approve':
          if (await this.#ctx.get('approval')?.request({ agent, toolName: name, callId, reason: answer.with.question, signal }) !== 'allowed-once') throw new Error(answer.with.refusal)
          // The human may have taken minutes, so everything is looked at again.
          Object.assign(attempt, { isApproved: true, probes: {} })
          continue
        case 'change':
          this.#writers.add(session)
          // falls through
        case 'read':
          return void this.#admitted.set(call, answer.verdict)
        case 'pass':
          return
        default:
          throw new Error(answer?.with ?? withoutEngine('it broke the protocol'))
      }
    }
  }
}

/**
 * Whether to fail closed when the engine cannot say. The human's way out must work without it.
 * @param {Context} ctx @param {Link} link @param {Session} session @returns {Promise<boolean | undefined>}
 */
async function lastGuardSwitch(ctx, link, session) {
  const switchOf = (/** @type {SessionEvent} */ { type, data }) =>
    type === 'command/run' && data.name === name ? /^\s*guard\s+(on|off)\s*$/i.exec(data.args ?? '')?.[1]?.toLowerCase() : undefined
  const said = (await link.eventsOf(session)).map(switchOf).findLast(Boolean)
  const parent = parentOf(ctx, session)
  return (parent && await lastGuardSwitch(ctx, link, parent.session)) ?? (said ? said === 'on' : undefined)
}

/** @param {Context} ctx @param {{ activationMode?: unknown } | null} settings @param {(text: string, topic?: string) => void} warn */
function mount(ctx, settings, warn) {
  const link = new Link(ctx, settings)
  const isOff = settings?.activationMode === 'off'
  /** @param {unknown} failure */
  const goOnAsStock = failure => warn(`the host goes on as stock (guarded sessions refuse changes): ${causeOf(failure)}. Run \`dsh-stow doctor\`.`, 'failure')
  link.describe().then(({ problem }) => problem && goOnAsStock(problem)).catch(goOnAsStock)

  const recall = new Toolset(ctx)
  /** @type {WeakMap<Agent, { offer: Offer, asOf: number }>} */
  const offers = new WeakMap()
  /** Moves on whenever an offer may have changed: at a command, and at a write. */
  let epoch = 0

  /** @param {Agent} agent */
  async function offerTo(agent) {
    let known = offers.get(agent)
    const asOf = epoch + agent.session.surface.replaceGeneration
    if (known?.asOf !== asOf) offers.set(agent, known = { asOf, offer: await link.ask(agent.session, 'offer') })
    return known.offer
  }

  /** @param {Agent} agent */
  async function isGuarded(agent) {
    if (isOff) return false
    const offered = await offerTo(agent).then(offer => offer.guard).catch(() => undefined)
    return offered ?? await lastGuardSwitch(ctx, link, agent.session).catch(() => undefined) ?? settings?.activationMode === 'always'
  }

  const controls = new Toolset(ctx)
  /** @type {Gate | undefined} Made for the first guarded session, so that a host without one has no such hooks. */
  let gate
  // After a reload, calls may be on their way before any step has asked.
  if (liveAgents(ctx).length) gate = new Gate(ctx, link, isGuarded)

  /** True if the agent's tools have changed. @param {Agent} agent */
  async function offerGuard(agent) {
    if (!await isGuarded(agent)) return controls.offer(agent, false)
    gate ??= new Gate(ctx, link, isGuarded)
    const { guardTools } = await link.describe()
    const isNew = !controls.isRegistered
    const taken = isNew && controls.register(agent, guardTools.map(schema => guardToolOf(link, schema)))
    if (taken) warn(`another plugin owns the tool ${taken}, so guarded mode refuses every change; remove it, or run /stow guard off`)
    return controls.offer(agent, true) || isNew
  }

  /** True if the agent's tools have changed. @param {Agent} agent */
  async function offerRecall(agent) {
    const offer = await offerTo(agent)
    const { recallTools } = await link.describe()
    const isNew = !recall.isRegistered
    const taken = isNew && recall.register(agent, recallTools.map(schema => recallToolOf(ctx, link, schema)))
    if (taken && !isOff) warn(`another plugin owns the tool ${taken}, so Stow only recovers; \`dsh-stow doctor\` names it`)
    return recall.offer(agent, offer.recall) || isNew
  }

  /** @param {Agent} agent */
  const offerTools = async agent => [await offerRecall(agent).catch(goOnAsStock), await offerGuard(agent).catch(goOnAsStock)].some(Boolean)

  /** @type {WeakSet<object>} */
  const reassembling = new WeakSet()
  // The tool list is fixed before this hook, so after a change it has to be assembled again.
  ctx.on('system-prompt/assemble', async (_assembly, context, next) => {
    const { agent } = context
    if (!agent || reassembling.has(context) || !await offerTools(agent)) return next()
    reassembling.add(context)
    return ctx.get('systemPrompt')?.assemble(context) ?? next()
  }, { prepend: true })

  /** True if it wrote anything. @param {{ agent: Agent, signal: AbortSignal }} step @param {Moment} moment */
  async function edit({ agent, signal }, moment) {
    if (isOff) return false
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

  /** @type {WeakMap<Agent, { step: string, count: number }>} */
  const retries = new WeakMap()
  ctx.on('agent/request-error', async (request, next) => {
    const { agent } = request
    const step = `${request.turn}.${request.step}`
    const earlier = retries.get(agent)
    const count = earlier?.step === step ? earlier.count : 0
    /** @param {Moment} moment */
    async function editsForRetry(moment) {
      if (count >= MAX_RETRIES || !await edit(request, moment)) return undefined
      retries.set(agent, { step, count: count + 1 })
      return { kind: 'retry' }
    }
    const action = await editsForRetry('refused') ?? await next() ?? await editsForRetry('abandoned')
    if (action?.kind === 'retry') await edit(request, 'request')
    return action
  }, { prepend: true })

  ctx.inject(['commands'], scope => scope.get('commands')?.register({
    name,
    description: 'Show what Stow has saved in this session, or switch it',
    input: { hint: '[on | off | guard [on | off | settle]]' },
    async handler({ agent, rawInput }) {
      epoch++
      // A switch takes effect at once, also on the calls of a request in flight.
      await offerGuard(agent).catch(goOnAsStock)
      /** @type {Reply} */
      const { text, isError } = await link.ask(agent.session, { command: rawInput }).catch(async failure =>
        ({ text: `Stow is not running: ${causeOf(failure)}. Guarded mode is ${await isGuarded(agent) ? 'on' : 'off'}.`, isError: true }))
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
  if (Reflect.get(globalThis, MOUNTED)) return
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
