// The console's pure modules: bytes to text and back, differences, and syntax.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { decode, fromHex, restoreLineEnds, toHex, withPlainLineEnds } from '../../src/console/assets/bytes.js';
import { changes } from '../../src/console/assets/diff.js';
import { spread } from '../../src/console/assets/oneline.js';
import { check, layOut } from '../../src/console/assets/syntax.js';

let seed = 1;
function random(below) {
  seed = (seed * 48_271) % 2_147_483_647;
  return seed % below;
}
const pick = (choices, most) => Array.from({ length: random(most) }, () => choices[random(choices.length)]);

function edit(bytes, change) {
  const { text, encode } = decode(bytes);
  return Buffer.from(encode(restoreLineEnds(text, change(withPlainLineEnds(text)))));
}

test('an edit keeps the encoding, the byte order mark and every line end', () => {
  const encodings = [
    (text) => Buffer.from(text),
    (text) => Buffer.from(`\ufeff${text}`),
    (text) => Buffer.from(`é ${text}`, 'latin1'),
    (text) => Buffer.from(`\ufeff${text}`, 'utf16le'),
    (text) => Buffer.from(`\ufeff${text}`, 'utf16le').swap16(),
  ];
  for (let round = 0; round < 500; round++) {
    const [start, end] = [0, 1].map(() => pick(['a', 'b', 'é', '\n', '\r\n', '\r'], 12).join(''));
    const encoded = encodings[round % encodings.length];
    assert.deepEqual(
      edit(encoded(`${start}OLD${end}`), (text) => text.replace('OLD', 'ü')),
      encoded(`${start}ü${end}`),
      JSON.stringify([start, end]),
    );
  }
});

test('a new line gets the usual end, and the lines around it keep theirs', () => {
  assert.equal(restoreLineEnds('a\r\nb\nc\r\nd', 'a\nnew\nb\nd'), 'a\r\nnew\r\nb\nd');
});

test('a character that the encoding lacks is refused, and bytes that are no text go through hex', () => {
  assert.throws(() => edit(Buffer.from('caf\xe9', 'latin1'), (text) => `${text}漢`), /has no “漢”/);
  const binary = Uint8Array.from({ length: 256 }, (_, byte) => byte);
  assert.equal(decode(binary), null);
  assert.deepEqual(fromHex(toHex(binary)), binary);
  assert.throws(() => fromHex('0a b'));
});

test('the changes between two lists turn the first into the second, however many there are', () => {
  for (let round = 0; round < 300; round++) {
    const [before, after] = [0, 1].map(() => pick([...'abcdefgh'], round % 100 ? 12 : 3000));
    const result = [...before];
    for (const { from, to, removed, added } of changes(before, after).reverse())
      result.splice(from, removed, ...after.slice(to, to + added));
    assert.deepEqual(result, after);
  }
  assert.deepEqual(changes([...'abcd'], [...'axcy']), [
    { from: 1, to: 1, removed: 1, added: 1 },
    { from: 3, to: 3, removed: 1, added: 1 },
  ]);
});

test('XML that is not well formed is told from XML that is', () => {
  const sound = '<?xml version="1.0"?>\n<!-- <a> & --><p:a b="1>2" c=\'&amp;\'><b/><![CDATA[<&]]>&#233;</p:a>\n';
  assert.equal(check('XML', sound), null);
  for (const broken of [
    '',
    '<a>',
    '<a></b>',
    '<a b=1/>',
    '<a b="1" b="2"/>',
    '<a>&</a>',
    '<a/><a/>',
    '<a/>x',
    '<a>1 < 2</a>',
    '<a><!-- </a>',
  ]) {
    assert.notEqual(check('XML', broken), null, broken);
  }
});

test('laying out adds only white space', () => {
  const text = (kind, source) => [...layOut(kind, source)].map(([, piece]) => piece).join('');
  assert.equal(
    text('JSON', '{"a":[1.10,{}],"b":"x,\\"{"}'),
    '{\n  "a": [\n    1.10,\n    {}\n  ],\n  "b": "x,\\"{"\n}',
  );
  assert.equal(text('XML', '<a><b>1</b><c/></a>'), '<a>\n  <b>1</b>\n  <c/>\n</a>');
});

const VALUES = ['1.10', '-0', 'null', '"a, b"', '"\\"}\\\\"', '"é :"', '{}', '[]'];
/** As tokens, with `"OLD"` among them twice or more. */
function jsonTokens(depth = 0) {
  const isObject = random(2);
  const values = [...pick(VALUES, 4).map((value) => [value]), ['"OLD"'], depth < 2 ? jsonTokens(depth + 1) : ['7']];
  const members = values.flatMap((value, at) => [at ? ',' : [], isObject ? [`"k${at}"`, ':'] : [], value].flat());
  return isObject ? ['{', ...members, '}'] : ['[', ...members, ']'];
}

test('an edit of JSON that is laid out changes its own tokens, however the line is spaced', () => {
  for (let round = 0; round < 500; round++) {
    const line = `${jsonTokens()
      .map((token) => pick([' ', '\t'], 3).join('') + token)
      .join('')}${pick(['\r\n', ' '], 2)}`;
    const { shown, restore } = spread('JSON', line);
    assert.equal(restore(shown), line);
    assert.equal(restore(shown.replaceAll('\n', '\n\n ')), line);
    assert.equal(restore(shown.replaceAll('"OLD"', '12')), line.replaceAll('"OLD"', '12'));
  }
});

test('what is added to a line is spaced like the rest of it', () => {
  for (const [comma, colon] of [
    [',', ':'],
    [', ', ': '],
  ])
    for (let round = 0; round < 200; round++) {
      const spaced = (text) =>
        text.replaceAll(/("(?:[^"\\]|\\.)*")|[,:]/g, (sign, string) => string ?? { ',': comma, ':': colon }[sign]);
      const line = `{"a":${jsonTokens().join('')},"z":0}`;
      const { shown, restore } = spread('JSON', spaced(line));
      const edited = shown.replaceAll('"OLD"', '{\n"x"  :[1,\n{}]}').replace(',\n  "z": 0', '');
      assert.equal(restore(edited), spaced(line.replaceAll('"OLD"', '{"x":[1,{}]}').replace(',"z":0', '')));
    }
});

test('going back to one line never changes what the edited text means, nor whether it is valid', () => {
  const meaning = (text) => (check('JSON', text) ? 'invalid' : JSON.stringify(JSON.parse(text)));
  for (let round = 0; round < 5000; round++) {
    const { shown, restore } = spread('JSON', jsonTokens().join(''));
    const at = random(shown.length);
    const edited = shown.slice(0, at) + pick([...' \n"\\,1\u00a0'], 3).join('') + shown.slice(at + random(3));
    assert.equal(meaning(restore(edited)), meaning(edited), edited);
  }
});

test('a broken line is laid out too, and text that already has lines is not', () => {
  const { shown, restore } = spread('JSON', '{"a":1 "b":2}');
  assert.equal(restore(shown), '{"a":1 "b":2}');
  assert.deepEqual(JSON.parse(restore(shown.replace('1', '1,'))), { a: 1, b: 2 });
  assert.deepEqual([spread('JSON', '{"a":1,\n"b":2}'), spread('XML', '<a>\n<b/></a>')], [null, null]);
});
