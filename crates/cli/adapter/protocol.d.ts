// The sidecar's protocol, as `src/serve/protocol.rs` defines it.
import type { Header, SessionEvent, ToolSchema } from './host.js'

export type Reach = 'direct' | 'code'
export type Moment = 'step' | 'request' | 'refused' | 'abandoned'

export interface Request {
  session?: string
  do:
    | { start: { protocol: number, settings: unknown, temp: string } }
    | { open: Header }
    | { event: SessionEvent }
    | { parent: string | null }
    | 'offer'
    | { plan: { moment: Moment, reach: Reach | null } }
    | { tool: { name: string, arguments: unknown, reach: Reach, spills: { root?: string, ancestors: string[] } } }
    | { command: string }
    | 'close'
}

export interface Description {
  recallTools: ToolSchema[]
}

export interface Offer {
  recall: boolean
}

export interface Append {
  type: string
  data: object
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
