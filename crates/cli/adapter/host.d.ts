// The parts of DeepSeek Harness that the adapter uses. The host ships no types of its own.

export interface Header {
  id: string
  cwd?: string
  isSeeded?: boolean
  origin?: string
  parentSession?: string
}

export interface SessionEvent {
  type: string
  seq: number
  data: Record<string, any>
}

export interface Session {
  id: string
  header: Header
  surface: { nodes: number[], replaceGeneration: number }
  /** Format 0 only. */
  events?: readonly SessionEvent[]
  snapshotEvents(): readonly SessionEvent[]
  append(type: string, data: object, intent?: object): SessionEvent
}

export interface Agent {
  session: Session
  ctx: Context
  inbox: { nextStep: readonly Message[], nextTurn: readonly Message[] }
}

export interface Message {
  id: string
  source: { kind: string }
}

export interface Execution {
  callId: string
  rootCallId: string
  name: string
  arguments: unknown
  agent?: Agent
  signal: AbortSignal
}

export interface ToolSchema {
  name: string
  description: string
  parameters: object
}

export interface Tool extends ToolSchema {
  output: { schema: object, render(args: object, value: string): object[] }
  isConcurrencySafe(): boolean
  execute(args: object, execution: { agent?: Agent, signal: AbortSignal }): Promise<string>
}

interface Services {
  agents: { get(id: string): Agent | undefined, list(): Agent[] }
  approval: {
    request(request: { agent: Agent, toolName: string, callId: string, reason: string, signal: AbortSignal }): Promise<string>
  }
  commands: {
    register(command: {
      name: string
      description: string
      input: { hint: string }
      handler(run: { agent: Agent, rawInput: string }): Promise<{ kind: 'success' | 'error', text: string }>
    }): () => void
  }
  systemPrompt: { assemble(context: object): Promise<object> }
  sessionQuery: {
    observeSession(id: string, options: { projectionMode: 'none' }): Promise<Disposable & { header: Header, events: readonly SessionEvent[] }>
  }
  spillStore: { root?: string }
  tokenMeter: { measure(session: Session): { nodes: { seq: number, tokens: number, heuristicTokens?: number }[] } }
  /** Format 4 only. */
  workingDirectory: { get(session: Session): string }
}

interface Hooks {
  'session/event'(session: Session, event: SessionEvent): void
  'session/disposed'(session: Session): void
  'agent/inbox/claimed'(claim: { agent: Agent, message: Message }): void
  'tools/pre-execute'(execution: Execution, next: () => Promise<object>): Promise<object>
  'tools/execute'(execution: Execution, next: () => Promise<object>): Promise<object>
  'tools/result'(execution: Execution, result: { isError: boolean }): void
  'system-prompt/assemble'(assembly: object, context: { agent?: Agent }, next: () => Promise<object>): Promise<object>
  'agent/request-error'(
    request: { agent: Agent, signal: AbortSignal, turn: number, step: number },
    next: () => Promise<{ kind: string } | undefined>,
  ): Promise<{ kind: string } | undefined>
  'agent/pre-step'(step: { agent: Agent, signal: AbortSignal }, next: () => Promise<{ kind: string }>): Promise<{ kind: string }>
}

export interface Context {
  tools: {
    register(tool: Tool): () => void
    restrict(filter: { deny: string[] }): () => void
    get(name: string, agent: Agent): Tool | undefined
  }
  inject(services: (keyof Services)[], use: (scope: Context) => unknown): void
  get<Name extends keyof Services>(name: Name): Services[Name] | undefined
  on<Name extends keyof Hooks>(name: Name, listener: Hooks[Name], options?: { prepend: boolean }): void
  effect(setUp: () => () => void): void
}
