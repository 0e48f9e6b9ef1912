// Turns a payload into text for an editor and back, changing no byte that the operator did not.

import { changes } from './diff.js';

const ascii = (bytes) => String.fromCharCode(...bytes.subarray(0, 200));

function join(parts) {
  const whole = new Uint8Array(parts.reduce((sum, part) => sum + part.length, 0));
  parts.reduce((at, part) => (whole.set(part, at), at + part.length), 0);
  return whole;
}

function utf16(littleEndian) {
  return (text) => {
    const view = new DataView(new ArrayBuffer(2 * text.length));
    for (let at = 0; at < text.length; at++) view.setUint16(2 * at, text.charCodeAt(at), littleEndian);
    return new Uint8Array(view.buffer);
  };
}

/** For an encoding with one byte to a character. */
function singleByte(name) {
  const characters = new TextDecoder(name).decode(Uint8Array.from({ length: 256 }, (_, byte) => byte));
  const bytes = new Map([...characters].map((character, byte) => [character, byte]));
  return (text) => Uint8Array.from(text, (character) => {
    if (!bytes.has(character)) throw new Error(`This payload is ${name}, which has no “${character}”. Write it as an escape or a character reference.`);
    return bytes.get(character);
  });
}

/** `{ text, encoding, encode }`, or null if the bytes are not text that can be written back exactly. */
export function decode(bytes) {
  const mark = [[0xef, 0xbb, 0xbf], [0xff, 0xfe], [0xfe, 0xff]].find((mark) => mark.every((byte, at) => bytes[at] === byte)) ?? [];
  const declared = /^<\?xml[^>]*encoding=["'](iso-8859-\d+|windows-125\d)["']/i.exec(ascii(bytes))?.[1].toLowerCase();
  const marked = { 0xef: 'utf-8', 0xff: 'utf-16le', 0xfe: 'utf-16be' }[mark[0]];
  for (const encoding of marked ?? declared ? [marked ?? declared] : ['utf-8', 'windows-1252']) {
    try {
      const text = new TextDecoder(encoding, { fatal: true, ignoreBOM: true }).decode(bytes.subarray(mark.length));
      // Any bytes at all read as a single-byte encoding, so there control characters tell that it is not text.
      if ((encoding.startsWith('utf') ? /\0/ : /[\0-\x08\x0e-\x1a]/).test(text)) return null;
      const write = { 'utf-8': (text) => new TextEncoder().encode(text), 'utf-16le': utf16(true), 'utf-16be': utf16(false) }[encoding] ?? singleByte(encoding);
      const encode = (text) => join([mark, write(text)]);
      if (same(encode(text), bytes)) return { text, encoding, encode };
    } catch {
      // It is not in this encoding.
    }
  }
  return null;
}

export const same = (a, b) => a.length === b.length && a.every((byte, at) => byte === b[at]);

/** As a text area shows it. */
export const withPlainLineEnds = (text) => text.replace(/\r\n?/g, '\n');

/** Gives each line of `edited` the end that it had in `original`. A new line gets the most common one. */
export function restoreLineEnds(original, edited) {
  const ends = original.match(/\r\n?|\n/g) ?? [];
  const kinds = ['\n', '\r\n', '\r'].map((kind) => [kind, ends.filter((end) => end === kind).length]).sort((a, b) => b[1] - a[1]);
  const usual = kinds[0][0];
  if (kinds[1][1] === 0) return edited.replaceAll('\n', usual);

  const [before, after] = [withPlainLineEnds(original).split('\n'), edited.split('\n')];
  const restored = [];
  let old = 0;
  for (const { from, removed, added } of [...changes(before, after), { from: before.length, removed: 0, added: 0 }]) {
    while (old < from) restored.push(ends[old++]);
    for (let line = 0; line < added; line++) restored.push(line < removed ? ends[old + line] : usual);
    old += removed;
  }
  return after.map((line, at) => (at < after.length - 1 ? line + (restored[at] ?? usual) : line)).join('');
}

const PAIRS = Array.from({ length: 256 }, (_, byte) => byte.toString(16).padStart(2, '0'));

/** Sixteen bytes to a line. With `annotated`, each line also has its offset and its ASCII. */
export function toHex(bytes, annotated) {
  const lines = [];
  for (let at = 0; at < bytes.length; at += 16) {
    const row = [...bytes.subarray(at, at + 16)];
    const pairs = row.map((byte) => PAIRS[byte]).join(' ');
    const letters = () => row.map((byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : '.')).join('');
    lines.push(annotated ? `${at.toString(16).padStart(8, '0')}  ${pairs.padEnd(47)}  ${letters()}` : pairs);
  }
  return lines.join('\n');
}

export function fromHex(text) {
  const digits = text.replace(/\s/g, '');
  if (/[^0-9a-f]/i.test(digits) || digits.length % 2) throw new Error('Write each byte as two hexadecimal digits.');
  return Uint8Array.from({ length: digits.length / 2 }, (_, at) => parseInt(digits.slice(2 * at, 2 * at + 2), 16));
}
