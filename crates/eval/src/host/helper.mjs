// Stands in for the human interface inside a driven host: resume, slash commands, answers and activity reports,
// which the SDK protocol lacks. It speaks JSON-RPC lines to the driver over loopback.
import { randomUUID } from 'node:crypto'
import { connect, createServer } from 'node:net'
import { pipeline } from 'node:stream'

export const name = 'stow-eval-helper'
export const inject = ['agents']

/**
 * A sandboxed host has a network of its own. `bridges` is then a folder with a socket, named for its port,
 * for each server outside that it may reach.
 * @param {any} ctx @param {{ port: number, bridges: string | null, temperature: number | null }} config
 */
export async function apply(ctx, { port, bridges, temperature }) {
  if (bridges) {
    const { hostname, port: modelPort } = new URL(String(process.env.DEEPSEEK_BASE_URL))
    const relay = createServer({ noDelay: true }, inner => pipeline(inner, connect(`${bridges}/${modelPort}`), inner, () => {}))
    await new Promise(listening => relay.listen(Number(modelPort), hostname, listening).unref())
  }
  if (temperature !== null) ctx.on('agent/request', async (_, next) => ({ ...await next(), temperature }))

  /** @type {string | undefined} */
  let chosenModel
  ctx.on('agent/request', async (_, next) => ({ ...await next(), ...chosenModel && { model: chosenModel } }))

  const socket = connect(bridges ? { path: `${bridges}/${port}` } : { port, host: '127.0.0.1', noDelay: true }).unref()
  /** @param {object} frame */
  const send = frame => void socket.write(JSON.stringify(frame) + '\n')
  // Without its driver, nobody would ever stop this host.
  const leave = () => process.kill(process.pid, 'SIGTERM')
  socket.on('close', leave).on('error', () => {})
  ctx.effect(() => () => void socket.off('close', leave).end())

  /** Answers for the coming questions. Without one, the first option is taken, which approves a plan. */
  const answers = []
  /** @param {{ questions: { id: string, options?: { label: string }[] }[] }} request */
  const ask = async ({ questions }) => ({
    answers: questions.map(({ id, options = [] }) => {
      const { option = 0, custom } = answers.shift() ?? {}
      return custom === undefined && options[option] ? { id, selected: [options[option].label] } : { id, selected: [], custom: custom ?? 'Go on.' }
    }),
  })
  ctx.inject(['userQuestions'], ({ userQuestions }) => {
    if (userQuestions.registerProvider) userQuestions.registerProvider({ ask })
    else ctx.on('user-questions/request', ask)
  })

  ctx.on('agent/status', ({ agent, status }) => send({ method: 'status', params: { session: agent.session.id, status } }))
  ctx.on('session/event', (session, { type, data }) => {
    if (type === 'turn/end') send({ method: 'turn-end', params: { session: session.id, reason: data.reason } })
  })

  const { signal } = new AbortController()
  /** @param {string} session */
  function agentOf(session) {
    const agent = ctx.agents.get(session)
    if (!agent) throw new Error(`session ${session} is not live`)
    return agent
  }
  /** @param {object[]} content */
  const message = content => ({ id: randomUUID(), role: 'user', content, source: { kind: 'user' } })
  /** @type {Record<string, (params: any) => unknown>} */
  const methods = {
    choose: ({ model }) => void (chosenModel = model),
    answer: answer => void answers.push(answer),
    resume: async ({ session, route }) => void await ctx.agents.resume({ resumeSessionId: session, agentOptions: route }),
    prompt: ({ session, content }) => void agentOf(session).followup(message(content)),
    steer: ({ session, content }) => void agentOf(session).steer(message(content)),
    cancel: ({ session }) => void agentOf(session).cancel({ kind: 'user' }),
    async command({ session, line }) {
      const agent = agentOf(session)
      const rest = agent.session.header.version === 0 ? [signal] : [[], signal]
      const run = await ctx.get('commands').execute(agent, line, ...rest)
      if (!run) throw new Error(`the host has no command ${line}`)
      return run.result
    },
    async compact({ session }) {
      return Boolean(await ctx.get('compaction').compactNow(agentOf(session), signal))
    },
    async fork({ session }) {
      return (await ctx.get('sessionController').fork({ sessionId: session })).sessionId
    },
    async webPrompt({ session, content, cwd }) {
      const controller = await new Promise(resolve => ctx.inject(['sessionController'], ready => resolve(ready.sessionController)))
      if (!ctx.agents.get(session)) await controller.create({ sessionId: session, cwd })
      await controller.prompt({ sessionId: session, requestId: randomUUID(), mode: 'queue', content }, signal)
    },
  }
  /** @param {string} line */
  async function obey(line) {
    const { id, method, params } = JSON.parse(line)
    try {
      send({ id, result: await methods[method](params) ?? null })
    } catch (error) {
      send({ id, error: { message: String(error?.message ?? error) } })
    }
  }
  // Not `readline`, which also ends a line at U+2028, as JSON does not.
  let rest = ''
  socket.setEncoding('utf8').on('data', text => {
    const lines = (rest + text).split('\n')
    rest = lines.pop()
    lines.forEach(obey)
  })
}
