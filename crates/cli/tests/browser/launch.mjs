// Starts the Chromium that is on PATH, with a page that can reach nothing but files and loopback.
import { execFileSync } from 'node:child_process'
import { chromium } from 'playwright-core'

/** @param {import('playwright-core').BrowserContextOptions} options */
export async function launch(options) {
  const executablePath = execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim()
  const browser = await chromium.launch({ executablePath, args: ['--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'] })
  return { browser, page: await browser.newPage({ viewport: { width: 1280, height: 744 }, ...options }) }
}
