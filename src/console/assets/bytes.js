// Turns a payload into text for an editor and back, changing no byte that the operator did not.

import { changes } from './diff.js';

const MARKS = { 'utf-8': [0xef, 0xbb, 0xbf], 'utf-16le': [0xff, 0xfe], 'utf-16be': [0xfe, 0xff] };

/** @param {Bytes} bytes */
const ascii = (bytes) => String.fromCharCode(...bytes.subarray(0, 200));

/** @param {ArrayLike<number>[]} parts */
function join(parts) {
  const whole = new Uint8Array(parts.reduce((sum, part) => sum + part.length, 0));
  let at = 0;
  for (const part of parts) {
    whole.set(part, at);
    at += part.length;
  }
  return whole;
}

/** @param {string} text */
const utf8 = (text) => new TextEncoder().encode(text);

/** @param {boolean} littleEndian @returns {(text: string) => Bytes} */
function utf16(littleEndian) {
  return (text) => {
    const view = new DataView(new ArrayBuffer(2 * text.length));
    for (let at = 0; at < text.length; at++) view.setUint16(2 * at, text.charCodeAt(at), littleEndian);
    return new Uint8Array(view.buffer);
  };
}

/**
 * For an encoding with one byte to a character.
 * @param {string} name
 * @returns {(text: string) => Bytes}
 */
function singleByte(name) {
  const characters = new TextDecoder(name).decode(Uint8Array.from({ length: 256 }, (_, byte) => byte));
  const bytes = new Map([...characters].map((character, byte) => [character, byte]));
  return (text) =>
    Uint8Array.from(text, (character) => {
      const byte = bytes.get(character);
      if (byte === undefined)
        throw new Error(
          `This payload is ${name}, which has no “${character}”. Write it as an escape or a character reference.`,
        );
      return byte;
    });
}

/**
 * `{ text, encoding, encode }`, or null if the bytes are not text that can be written back exactly.
 * @param {Bytes} bytes
 */
export function decode(bytes) {
  const [marked, mark = []] =
    Object.entries(MARKS).find(([, mark]) => mark.every((byte, at) => bytes[at] === byte)) ?? [];
  const declared = /^<\?xml[^>]*encoding=["'](iso-8859-\d+|windows-125\d)["']/i.exec(ascii(bytes))?.[1].toLowerCase();
  const stated = marked ?? declared;
  for (const encoding of stated ? [stated] : ['utf-8', 'windows-1252']) {
    try {
      const text = new TextDecoder(encoding, { fatal: true, ignoreBOM: true }).decode(bytes.subarray(mark.length));
      // Any bytes at all read as a single-byte encoding, so there control characters tell that it is not text.
      if ((encoding.startsWith('utf') ? /\0/ : /[\0-\x08\x0e-\x1a]/).test(text)) return null;
      const write =
        { 'utf-8': utf8, 'utf-16le': utf16(true), 'utf-16be': utf16(false) }[encoding] ?? singleByte(encoding);
      /** @param {string} text */
      const encode = (text) => join([mark, write(text)]);
      if (same(encode(text), bytes)) return { text, encoding, encode };
    } catch {
      // It is not in this encoding.
    }
  }
  return null;
}

/** @param {Bytes} a @param {Bytes} b */
export const same = (a, b) => a.length === b.length && a.every((byte, at) => byte === b[at]);

/**
 * As a text area shows it.
 * @param {string} text
 */
export const withPlainLineEnds = (text) => text.replace(/\r\n?/g, '\n');

/**
 * Gives each line of `edited` the end that it had in `original`. A new line gets the most common one.
 * @param {string} original
 * @param {string} edited
 */
export function restoreLineEnds(original, edited) {
  const ends = original.match(/\r\n?|\n/g) ?? [];
  const kinds = ['\n', '\r\n', '\r']
    .map((end) => ({ end, count: ends.filter((one) => one === end).length }))
    .sort((a, b) => b.count - a.count);
  const usual = kinds[0].end;
  if (kinds[1].count === 0) return edited.replaceAll('\n', usual);

  const [before, after] = [withPlainLineEnds(original).split('\n'), edited.split('\n')];
  /** @type {string[]} */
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

/**
 * Sixteen bytes to a line. With `annotated`, each line also has its offset and its ASCII.
 * @param {Bytes} bytes
 * @param {boolean} [annotated]
 */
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

/** @param {string} text */
export function fromHex(text) {
  const digits = text.replace(/\s/g, '');
  if (/[^0-9a-f]/i.test(digits) || digits.length % 2) throw new Error('Write each byte as two hexadecimal digits.');
  return Uint8Array.from({ length: digits.length / 2 }, (_, at) => parseInt(digits.slice(2 * at, 2 * at + 2), 16));
}
