// The sidecar's protocol, as `src/serve/protocol.rs` defines it.
import type { Header, SessionEvent, ToolSchema } from './host.js'

type Reach = 'direct' | 'code'

export interface Request {
  session?: string
  do:
    | { start: { protocol: number, settings: unknown, temp: string } }
    | { open: Header }
    | { event: SessionEvent }
    | { step: { reach: Reach | null } }
    | { tool: { name: string, arguments: unknown, reach: Reach, spills: { root?: string, ancestors: string[] } } }
    | 'close'
}

export interface Description {
  active: boolean
  tools: ToolSchema[]
  toolsForAll: boolean
  locatorPattern: string
}

export interface Append {
  type: string
  data: object
  intent: { sourceEventSeqs: number[] }
}

export interface Plan {
  appends: Append[]
  warnings: string[]
}

export interface Recalled {
  text: string
  isError: boolean
}
