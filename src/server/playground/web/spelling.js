// How tokens spell an answer's text, which leaves some of them out: EOS and other special tokens, a
// stop string, tool calls, and what the first token shares with the prompt.

const PROBE = 8;

// The server writes a token that is not whole characters as "bytes:\xe2\x82".
export function bytesOf(token) {
  if (!/^bytes:(\\x[0-9a-f]{2})+$/.test(token)) return new TextEncoder().encode(token);
  return Uint8Array.from(token.split("\\x").slice(1), (hex) => parseInt(hex, 16));
}

// For each piece, the [start, end] of the part that is in `text`.
export function align(pieces, text) {
  const found = pieces.join("").indexOf(text.slice(0, PROBE));
  const lead = found > 0 && found <= pieces[0].length ? found : 0;
  let offset = 0;
  return pieces.map((piece, index) => {
    const start = index === 0 ? lead : 0;
    const next = text.slice(offset, offset + piece.length - start);
    const length = piece.startsWith(next, start) ? next.length : 0;
    offset += length;
    return [start, start + length];
  });
}
