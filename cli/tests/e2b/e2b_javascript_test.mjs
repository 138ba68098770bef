// Uses dsec through E2B's JavaScript SDK. e2b_javascript_test.py starts a node and runs this.

import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { test } from 'node:test'

import { CommandExitError, FileNotFoundError, Sandbox, Template, TimeoutError } from 'e2b'

const withSandbox = (name, body) =>
  test(name, async () => {
    const box = await Sandbox.create('python', { allowInternetAccess: false })
    try {
      await body(box)
    } finally {
      await box.kill()
    }
  })

test('a sandbox is created, listed, paused, resumed and killed', async () => {
  const metadata = { run: 'a b&c=%41+é' }
  const box = await Sandbox.create('python', { metadata, envs: { A: '1' }, timeoutMs: 100_000 })
  const found = await Sandbox.list({ query: { metadata } }).nextItems()
  assert.deepEqual(found.map((info) => [info.sandboxId, info.metadata]), [[box.sandboxId, metadata]])
  await box.setTimeout(5_000_000)
  assert.ok((await box.getInfo()).endAt - Date.now() > 4_000_000)
  await box.updateNetwork({ allowInternetAccess: false })
  assert.equal((await box.getInfo()).allowInternetAccess, false)
  assert.equal(await box.pause(), true)
  assert.equal(await box.isRunning(), false)
  const again = await Sandbox.connect(box.sandboxId)
  assert.equal((await again.commands.run('echo $A')).stdout, '1\n')
  await assert.rejects(box.getMetrics(), /does not serve E2B's route GET .*metrics/)
  assert.equal(await box.kill(), true)
  assert.equal(await box.isRunning(), false)
  await assert.rejects(box.commands.run('true'), { name: 'SandboxNotRunningError' })
})

withSandbox('commands stream, fail, time out and take input', async (box) => {
  const script = 'echo out; until [ -e go ]; do sleep 0.01; done; echo é >&2; exit 3'
  await assert.rejects(
    box.commands.run(script, { onStdout: () => box.files.write('go', '') }),
    (error) => error instanceof CommandExitError && error.exitCode === 3 && error.stderr === 'é\n',
  )
  assert.equal((await box.commands.run('id -un; pwd', { user: 'nobody', cwd: '/tmp' })).stdout, 'nobody\n/tmp\n')
  await assert.rejects(box.commands.run('sleep 100', { timeoutMs: 300 }), TimeoutError)

  const cat = await box.commands.run('cat', { background: true, stdin: true })
  assert.ok((await box.commands.list()).some((info) => info.pid === cat.pid))
  await cat.disconnect()
  const again = await box.commands.connect(cat.pid)
  await box.commands.sendStdin(cat.pid, 'one\n')
  const input = box.commands.streamInput(cat.pid)
  await input.send('two\n')
  await input.close()
  await box.commands.closeStdin(cat.pid)
  assert.equal((await again.wait()).stdout, 'one\ntwo\n')

  const sleeping = await box.commands.run('sleep 100', { background: true })
  assert.equal(await sleeping.kill(), true)
  await assert.rejects(sleeping.wait(), CommandExitError)
})

withSandbox('a terminal is resized', async (box) => {
  let screen = ''
  const onData = (bytes) => { screen += Buffer.from(bytes) }
  const terminal = await box.pty.create({ rows: 24, cols: 80, onData })
  await box.pty.resize(terminal.pid, { rows: 30, cols: 100 })
  await box.pty.sendInput(terminal.pid, Buffer.from('stty size; exit\n'))
  await terminal.wait()
  assert.match(screen, /30 100/)
})

withSandbox('files are written, read, listed, moved and removed', async ({ files }) => {
  const large = randomBytes(5_000_000)
  for (const options of [{}, { gzip: true }]) {
    await files.write('large', new Blob([large]), options)
    assert.ok(large.equals(await files.read('large', { format: 'bytes' })))
  }
  const names = ['a/b "c".txt', 'a/é +%41.txt']
  await files.write(names.map((path) => ({ path, data: path })))
  assert.deepEqual((await files.list('a')).map((entry) => entry.path), names.map((name) => `/workspace/${name}`))
  assert.equal(await files.makeDir('a'), false)
  assert.equal((await files.rename(names[1], 'moved')).size, Buffer.byteLength(names[1]))
  await files.remove('a')
  assert.equal(await files.exists('a'), false)
  await assert.rejects(files.read('a'), FileNotFoundError)
})

withSandbox('a folder is watched', async ({ files }) => {
  const { promise, resolve } = Promise.withResolvers()
  const watcher = await files.watchDir('.', resolve)
  await files.write('new', '')
  const event = await promise
  assert.deepEqual([event.type, event.name], ['create', 'new'])
  await watcher.stop()
})

withSandbox('a port is reached with its token', async (box) => {
  await box.files.write('server.py', readFileSync('echo_server.py', 'utf8'))
  const { promise, resolve } = Promise.withResolvers()
  const serving = await box.commands.run('python3 server.py 8000', { background: true, onStdout: resolve })
  await promise
  const headers = { 'e2b-sandbox-id': box.sandboxId, 'e2b-sandbox-port': '8000' }
  const url = `${process.env.E2B_SANDBOX_URL}/page`
  assert.equal((await fetch(url, { headers })).status, 401)
  headers['e2b-traffic-access-token'] = box.trafficAccessToken
  assert.equal((await (await fetch(url, { headers })).json()).path, '/page')
  await serving.disconnect()
})

test('a template is built', async () => {
  const template = Template({ fileContextPath: '.' })
    .fromImage('python')
    .copy('echo_server.py', 'server.py')
    .runCmd('echo built by $(id -un) > note')
  await Template.build(template, 'from-javascript')
  assert.equal(await Template.exists('from-javascript'), true)
  const box = await Sandbox.create('from-javascript')
  assert.equal((await box.commands.run('cat note; ls')).stdout, 'built by user\nnote\nserver.py\n')
  await box.kill()
})
