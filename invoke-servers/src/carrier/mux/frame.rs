//! Frames: a kind, a stream and a number, and for two kinds that many bytes.

pub const HEADER: usize = 9;
/// The most bytes in the name of what a stream is to reach.
pub const MAX_TARGET: usize = 255;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A new stream; the bytes name its target.
    Open = 1,
    Data,
    /// Asks for an `Ack` once all that came before is delivered.
    Ask,
    /// That many more bytes have left the receiver's memory.
    Ack,
    /// No more data follows.
    End,
    /// Nobody reads this stream's data any more.
    Stop,
}

pub fn header(kind: Kind, stream: u32, number: usize) -> [u8; HEADER] {
    let [a, b, c, d] = stream.to_le_bytes();
    let [e, f, g, h] = (number as u32).to_le_bytes();
    [kind as u8, a, b, c, d, e, f, g, h]
}

pub fn parse(&[kind, a, b, c, d, e, f, g, h]: &[u8; HEADER]) -> Option<(Kind, u32, usize)> {
    let kind = match kind {
        1 => Kind::Open,
        2 => Kind::Data,
        3 => Kind::Ask,
        4 => Kind::Ack,
        5 => Kind::End,
        6 => Kind::Stop,
        _ => return None,
    };
    let number = u32::from_le_bytes([e, f, g, h]) as usize;
    Some((kind, u32::from_le_bytes([a, b, c, d]), number))
}

/// Frames that wait for the link. Data is read straight into it.
#[derive(Default)]
pub struct Outgoing {
    buffer: Vec<u8>,
    start: usize,
    end: usize,
}

impl Outgoing {
    /// How many bytes have been added since it was last empty.
    pub fn filled(&self) -> usize {
        self.end
    }

    pub fn unsent(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    pub fn sent(&mut self, count: usize) {
        self.start += count;
        if self.start == self.end {
            (self.start, self.end) = (0, 0);
        }
    }

    /// Room for the bytes of the next frame, which `push` completes.
    pub fn room(&mut self, size: usize) -> &mut [u8] {
        let body = self.end + HEADER..self.end + HEADER + size;
        if self.buffer.len() < body.end {
            // The allocator zeroes it, which is quick in a debug build too.
            let mut larger = vec![0; 2 * body.end];
            larger[..self.end].copy_from_slice(&self.buffer[..self.end]);
            self.buffer = larger;
        }
        &mut self.buffer[body]
    }

    pub fn push(&mut self, kind: Kind, stream: u32, number: usize) {
        self.room(0);
        self.buffer[self.end..][..HEADER].copy_from_slice(&header(kind, stream, number));
        self.end += HEADER;
        if matches!(kind, Kind::Open | Kind::Data) {
            self.end += number;
        }
    }
}
