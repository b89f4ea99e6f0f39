// Opens the host's one session in its web page, types a prompt and /stow, and prints what it showed: chat.mjs URL
import { launch } from './launch.mjs'

const { browser, page } = await launch({ locale: 'en-US' })
try {
  const errors = []
  page.on('pageerror', error => errors.push(error.message))
  await page.goto(process.argv[2])
  await page.getByRole('button', { name: 'Continue' }).click()
  await page.getByRole('treeitem', { name: 'Ungrouped' }).click()
  await page.getByRole('treeitem').last().filter({ hasNotText: 'Ungrouped' }).click()
  await page.getByText('Please study part 7.').first().waitFor()

  for (const [typed, answer] of [['Typed in the browser.', 'Heard from the browser.'], ['/stow ', 'Stow is on.']]) {
    await page.getByRole('textbox').last().pressSequentially(typed)
    await page.keyboard.press('Enter')
    await page.getByText(answer).first().waitFor()
  }
  console.log(JSON.stringify({ errors, text: await page.locator('body').innerText() }))
} catch (error) {
  console.error(await page.locator('body').ariaSnapshot())
  throw error
} finally {
  await browser.close()
}
