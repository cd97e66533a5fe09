//! The streams of random numbers that a pool's calls get from C's and Fortran's generators.

use crate::os;
use crate::worker::registry::CompiledMethod;

/// What a call starts from, besides its arguments.
#[derive(Clone, Copy)]
pub(in crate::worker) struct Start {
    /// The task's number. It is `None` for a worker's first call on every worker.
    pub task: Option<u64>,
    pub seed: u64,
}

impl Start {
    /// Mixes the state that setups have left in the generators into the seed. A seed that a setup
    /// sets thus chooses the tasks' streams, which still differ from each other.
    pub(super) fn after_setups(self, compiled: &CompiledMethod, is_set_up: bool) -> Self {
        if !is_set_up {
            return self;
        }
        let drawn = os::draw_from_generators();
        let fortran = compiled.seed_fortran.map_or(0, |seed| seed(&[1; 64]));
        let seed = self.seed ^ mix(drawn ^ mix(fortran as u64));
        Self { seed, ..self }
    }

    /// The value of `NINF_SEED` for a task with this seed.
    pub fn variable(seed: u64) -> u64 {
        mix(!seed) % (i32::MAX as u64 - 1) + 1
    }

    pub fn apply(self, compiled: &CompiledMethod) {
        let mut seed = mix(self.seed);
        let words = std::array::from_fn(|_| {
            seed = seed.wrapping_add(0x9e37_79b9_7f4a_7c15);
            (mix(seed) >> 32) as i32
        });
        // Only Fortran's generator starts differently in each process, and so in each worker.
        os::seed_random_number(&words);
        compiled.seed_fortran.inspect(|seed| _ = seed(&words));
        if let Some(number) = self.task {
            os::seed_generators(&words);
            os::set_task_number(Some(number));
            os::set_task_seed(Some(Self::variable(self.seed)));
        }
    }
}

/// This is SplitMix64, under which neighbouring seeds have nothing in common.
fn mix(mut word: u64) -> u64 {
    word = (word ^ word >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ word >> 31
}
