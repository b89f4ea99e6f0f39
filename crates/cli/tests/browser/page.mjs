// Uses a report page as a person would, and prints what it showed: page.mjs PAGE SESSION_NUMBER [SCREENSHOT]
import { pathToFileURL } from 'node:url'
import { launch } from './launch.mjs'

const [file, session, screenshot] = process.argv.slice(2)
const { browser, page } = await launch({ deviceScaleFactor: screenshot ? 1.5 : 1 })
try {
  const seen = { errors: [], requests: [], themes: [] }
  page.on('pageerror', error => seen.errors.push(error.message))
  page.on('console', message => message.type() === 'error' && seen.errors.push(message.text()))
  page.on('request', request => request.isNavigationRequest() || seen.requests.push(request.url()))
  await page.goto(`${pathToFileURL(file)}#all`)
  await page.getByText('By project').waitFor()
  await page.locator(`nav a[href="#${session}"]`).press('Enter')
  const chart = page.getByRole('slider')
  await chart.waitFor()
  if (screenshot) {
    await page.evaluate(() => document.activeElement.blur())
    await page.screenshot({ path: screenshot })
  }
  seen.layers = await page.locator('.layer').evaluateAll(all => all.filter(layer => layer.getBBox().height > 0).length)
  seen.hasStockCurve = await page.locator('.stock').count() > 0

  const opened = page.locator('#seen')
  async function open(key) {
    await chart.press(key)
    await chart.press('Enter')
    return (await opened.textContent()).slice(0, 5000)
  }
  seen.first = await open('Home')
  seen.last = await open('End')
  const replacement = opened.locator('details.replaces').first()
  await replacement.locator('summary').press('Enter')
  await replacement.getByText('What it hid:').waitFor()
  seen.hidden = (await replacement.textContent()).slice(0, 5000)

  for (let click = 0; click < 2; click++) {
    await page.locator('#theme').click()
    seen.themes.push(await page.evaluate(() => getComputedStyle(document.body).backgroundColor))
  }
  console.log(JSON.stringify({ ...seen, title: await page.title(), images: await page.locator('img').count() }))
} finally {
  await browser.close()
}
