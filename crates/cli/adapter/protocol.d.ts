// The sidecar's protocol, as `src/serve/protocol.rs` defines it.
import type { Header, SessionEvent, ToolSchema } from './host.js'

export type Reach = 'direct' | 'code'
export type Moment = 'step' | 'request' | 'refused' | 'abandoned'

export interface Request {
  session?: string
  do:
    | { start: { protocol: number, settings: unknown, temp: string } }
    | 'ping'
    | { open: Header }
    | { event: SessionEvent }
    | { parent: string | null }
    | 'offer'
    | { plan: { moment: Moment, reach: Reach | null } }
    | { tool: { name: string, arguments: unknown, reach: Reach, spills: { root?: string, ancestors: string[] } } }
    | { control: { name: string, arguments: unknown } }
    | { gate: Attempt }
    | { finish: { id: string, isChange: boolean, isError: boolean } }
    | { command: string }
    | 'close'
}

export interface Description {
  recallTools: ToolSchema[]
  guardTools: ToolSchema[]
  alteredCall: string
  problem: string | null
}

export interface Offer {
  recall: boolean
  guard: boolean
}

export interface Attempt {
  id: string
  rootId: string
  name: string
  arguments: unknown
  cwd: string
  inboxes: { nextStep: string[], nextTurn: string[] }[]
  probes: Record<string, Probed>
  isApproved: boolean
}

export type Probed = { Ok: string } | { Err: string }

export type Verdict =
  | { verdict: 'pass' | 'read' | 'change' }
  | { verdict: 'probe', with: string[] }
  | { verdict: 'approve', with: { question: string, refusal: string } }
  | { verdict: 'refuse', with: string }

export interface Append {
  type: string
  data: { id?: string }
  at?: (string | number)[]
  intent: { sourceEventSeqs?: number[] }
}

export interface Plan {
  appends: Append[]
  warnings: string[]
}

export interface Reply {
  text: string
  content?: object[]
  isError: boolean
}
