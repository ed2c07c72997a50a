// The shop that order.yaml buys from. It takes every order that it is sent, also the same one twice, and prints each.
//
//   node order-site.js [port] [milliseconds to take over an order]
const { createHash, randomUUID } = require('node:crypto');
const { createServer } = require('node:http');
const { text } = require('node:stream/consumers');

const [port = 8377, delayMs = 0] = process.argv.slice(2).map(Number);
const sessions = new Set(), invoices = new Map();

const LOGIN = `<form method=post action=/login>
  <label>User <input name=user></label> <label>Password <input name=password type=password></label>
  <button>Log in</button></form>`;
const ORDER = `<form method=post action=/order>
  <label>Reference <input name=reference></label> <label>Item <input name=item></label>
  <button>Place order</button></form>`;

const server = createServer(async (request, response) => {
  const send = (status, headers, body) => response.writeHead(status, headers).end(body);
  const page = html => send(200, { 'content-type': 'text/html; charset=utf-8' }, `<!doctype html><title>Shop</title>${html}`);
  const form = new URLSearchParams(await text(request).catch(() => ''));
  const [, section, reference = ''] = request.url.split('/');
  const route = `${request.method} ${section}`, invoice = invoices.get(reference);

  if (route === 'GET status') {
    const sha256 = invoice && createHash('sha256').update(invoice).digest('hex');
    send(invoice ? 200 : 404, { 'content-type': 'application/json' }, JSON.stringify({ placed: !!invoice, sha256 }));
  } else if (route === 'POST login' && form.get('password') === 'open sesame') {
    const cookie = `session=${randomUUID()}`;
    sessions.add(cookie);
    send(303, { 'set-cookie': `${cookie}; HttpOnly`, location: '/order' });
  } else if (section === 'login' || !request.headers.cookie?.split('; ').some(cookie => sessions.has(cookie))) {
    page(LOGIN);
  } else if (route === 'POST order') {
    const placed = encodeURIComponent(form.get('reference'));
    invoices.set(placed, `Invoice ${placed}\n1 x ${form.get('item')}\n`);
    console.log(`order ${placed}`);
    setTimeout(() => send(303, { location: `/order/${placed}` }), delayMs);
  } else if (route === 'GET invoice' && invoice) {
    send(200, { 'content-disposition': 'attachment; filename=invoice.txt' }, invoice);
  } else {
    page(invoice ? `<p>Order placed.</p><a href="/invoice/${reference}">Invoice</a>` : ORDER);
  }
});
server.listen(port, '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port}`));
