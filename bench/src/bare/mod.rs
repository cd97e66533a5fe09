//! The floor: the least protocol that makes a call, over each bare transport.
//!
//! A request is two counts, of the numbers that follow and of those that are wanted back. If none
//! are wanted, the reply is one number.

mod link;
mod shm;
mod tls;

use std::io::{BufReader, Read, Result, Write};
use std::process::Command;

use bytemuck::{bytes_of, bytes_of_mut, cast_slice, cast_slice_mut};
use harness::{WINDOW, ends, process};

use link::Link;

/// A connection to a bare server, which ends when this is dropped.
pub struct Bare {
    _server: process::Child,
    link: Link,
}

impl Bare {
    /// Starts servers at once. `program` makes a command that runs this program.
    pub fn start(variant: &str, count: usize, program: impl Fn() -> Command) -> Vec<Self> {
        let connect = |line: &str| link::connect(variant, line);
        let (servers, links) = process::servers_by(program, variant, count, connect);
        let pairs = servers.into_iter().zip(links);
        pairs
            .map(|(_server, link)| Self { _server, link })
            .collect()
    }

    /// Makes a call with no arguments.
    pub fn empty(&mut self) {
        assert_eq!(self.put(&[]), 0.0);
    }

    /// Sends an array, and gives the sum of its ends.
    pub fn put(&mut self, a: &[f64]) -> f64 {
        let mut sum = [f64::NAN];
        self.call([a.len(), 0], a, &mut sum).unwrap();
        sum[0]
    }

    /// Receives an array that starts with 1 and ends with its length.
    pub fn get(&mut self, a: &mut [f64]) {
        self.call([0, a.len()], &[], a).unwrap();
    }

    fn call(&mut self, counts: [usize; 2], input: &[f64], output: &mut [f64]) -> Result<()> {
        self.link.write_all(bytes_of(&counts.map(|it| it as u32)))?;
        self.link.write_all(cast_slice(input))?;
        self.link.flush()?;
        self.link.read_exact(cast_slice_mut(output))
    }

    /// Makes a window of empty calls on each server, in one write.
    pub fn batch(servers: &mut [Self]) {
        const ZEROS: [u8; 8 * WINDOW] = [0; 8 * WINDOW];
        for Self { link, .. } in servers.iter_mut() {
            link.write_all(&ZEROS).unwrap();
            link.flush().unwrap();
        }
        for Self { link, .. } in servers {
            let mut replies = [0xff; 8 * WINDOW];
            link.read_exact(&mut replies).unwrap();
            assert_eq!(replies, ZEROS);
        }
    }
}

/// If [`Bare::start`] started this process, serves until the client hangs up, and exits.
pub fn serve_if_asked() {
    if let Some(variant) = process::asked_to_serve() {
        let _ = serve(link::accept(&variant));
        std::process::exit(0);
    }
}

/// One thread reads, computes and replies. Replies to requests that came together leave together.
fn serve(link: Link) -> Result<()> {
    let mut link = BufReader::with_capacity(4096, link);
    let (mut counts, mut array, mut replies) = ([0u32; 2], Vec::<f64>::new(), Vec::new());
    loop {
        link.read_exact(bytes_of_mut(&mut counts))?;
        let [input, output] = counts.map(|it| it as usize);
        array.resize(input.max(output), 0.0);
        link.read_exact(cast_slice_mut(&mut array[..input]))?;
        if let [first, .., last] = &mut array[..output] {
            (*first, *last) = (1.0, output as f64);
            link.get_mut().write_all(cast_slice(&array))?;
        } else {
            replies.extend(ends(&array).to_ne_bytes());
        }
        if link.buffer().is_empty() {
            link.get_mut().write_all(&replies)?;
            link.get_mut().flush()?;
            replies.clear();
        }
    }
}
