// Mounts the installed adapter with a clock around each hook, tool and command. Time in other plugins is left out.
import { appendFileSync } from 'node:fs'
import { pathToFileURL } from 'node:url'

export const inject = ['tools']

/** @param {any} ctx @param {{ adapter: string, times: string }} config */
export async function apply(ctx, { adapter, times }) {
  /** @type {[string, number][]} */
  const records = []
  let events = 0
  /** @param {string} name @param {Function} run @param {boolean} isWaterfall */
  const timed = (name, run, isWaterfall = false) => async (/** @type {any[]} */ ...args) => {
    let began = performance.now()
    if (isWaterfall) {
      const next = args.pop()
      args.push(async () => {
        const left = performance.now()
        return Promise.resolve(next()).finally(() => began += performance.now() - left)
      })
    }
    return Promise.resolve(run(...args)).finally(() => records.push([name, performance.now() - began]))
  }
  const commands = (/** @type {any} */ scope) => ({
    get: () => ({ register: (/** @type {any} */ command) => scope.get('commands').register({ ...command, handler: timed('/stow', command.handler) }) }),
  })
  ctx.on('session/event', (_, { seq }) => void (events = seq + 1))
  ctx.effect(() => () => appendFileSync(times, JSON.stringify({ events, records }) + '\n'))
  const stow = await import(pathToFileURL(adapter).href)
  stow.apply({
    on: (name, listener, options) => ctx.on(name, options || name === 'tools/execute' ? timed(name, listener, true) : listener, options),
    get: name => ctx.get(name),
    effect: setUp => ctx.effect(setUp),
    inject: (names, use) => ctx.inject(names, scope => use(commands(scope))),
    tools: { get: (...args) => ctx.tools.get(...args), register: tool => ctx.tools.register({ ...tool, execute: wrap(tool) }) },
  })

  /** The adapter knows its tools by their `execute`, so the clock takes its place there too. @param {any} tool */
  function wrap(tool) {
    return tool.execute = timed(tool.name, tool.execute)
  }
}
