//! Each worker's share of the host: its threads and its GPUs.
//!
//! Libraries read these variables as they are loaded, so the worker cannot set them itself.
//! `batch/worker.sh` follows the same rules.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use crate::JobRequest;
use crate::options::{GPUS, HOST_WORKERS, SITE_WORKERS, SiteOption};

const OPENMP: &str = "OMP_NUM_THREADS";
/// These libraries follow OpenMP's variable unless their own is set.
const BLAS: [&str; 3] = [
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
];
const RAYON: &str = "RAYON_NUM_THREADS";

const HIP: &str = "HIP_VISIBLE_DEVICES";
const CUDA: &str = "CUDA_VISIBLE_DEVICES";
const ROCR: &str = "ROCR_VISIBLE_DEVICES";

/// The value that the job's workers would have.
fn variable(request: &JobRequest, name: &str) -> Option<OsString> {
    chosen(request, name).or_else(|| std::env::var_os(name))
}

fn chosen(request: &JobRequest, name: &str) -> Option<OsString> {
    let found = request.environment.iter().rfind(|(it, _)| it == name);
    found.map(|(_, value)| value.clone())
}

/// An option's number, or 0 without it.
fn count(request: &JobRequest, option: SiteOption<u32>) -> Result<usize, String> {
    Ok(option.last(&request.options)?.unwrap_or(0) as usize)
}

/// An MPI job's one worker stands for all its ranks.
fn processes_per_worker(request: &JobRequest) -> usize {
    (request.count / request.workers()) as usize
}

/// The thread counts for a pool's workers, but for those that the user has set.
pub fn thread_variables(request: &JobRequest) -> Result<Vec<(OsString, OsString)>, String> {
    let processes = count(request, HOST_WORKERS)? * processes_per_worker(request);
    if processes <= 1 {
        return Ok(Vec::new());
    }
    // This heeds the affinity mask and the control group's quota.
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let threads = OsString::from((cores / processes).max(1).to_string());
    let is_unset = |name: &&str| variable(request, name).is_none_or(|value| value.is_empty());
    let names = [OPENMP].into_iter().chain(BLAS);
    let names = names.filter(|_| is_unset(&OPENMP)).chain([RAYON]);
    let unset = names.filter(is_unset);
    Ok(unset.map(|name| (name.into(), threads.clone())).collect())
}

/// The GPUs that a job's workers choose from.
pub struct Gpus {
    names: Vec<String>,
    per_worker: usize,
    /// The variables that list `names`.
    listing: Vec<&'static str>,
    /// Those that count within what ROCR leaves visible, and so from 0 again.
    counting: Vec<&'static str>,
}

impl Gpus {
    /// `None` if the job wants none, or has named the very ones that each worker gets.
    pub fn of(request: &JobRequest) -> Result<Option<Self>, String> {
        let per_worker = count(request, GPUS)? * processes_per_worker(request);
        if per_worker == 0 {
            return Ok(None);
        }
        let list = |name| Some(variable(request, name)?.to_string_lossy().into_owned());
        let innermost = [HIP, CUDA, ROCR].into_iter().find_map(list);
        let (names, mut listing): (Vec<String>, Vec<_>) = match &innermost {
            Some(text) => {
                let names = text.split(',').map(|name| name.trim().to_owned());
                let same = [HIP, CUDA, ROCR].into_iter();
                (
                    names.filter(|name| !name.is_empty()).collect(),
                    same.filter(|name| list(name) == innermost).collect(),
                )
            }
            None => installed(),
        };
        if names.len() <= per_worker && listing.iter().any(|it| chosen(request, it).is_some()) {
            return Ok(None);
        }
        let workers = count(request, SITE_WORKERS)?.max(request.workers() as usize);
        if workers * per_worker > names.len() {
            let found = match innermost {
                Some(_) => format!("{} lists {}", listing[0], names.len()),
                None => format!("the host has {}", names.len()),
            };
            return Err(format!(
                "{workers} worker(s) with `gpus` need {} GPU(s), but {found}; use fewer workers, \
                 or list the GPUs to share out in {CUDA} or {ROCR}",
                workers * per_worker
            ));
        }
        let is_amd = Path::new("/dev/kfd").exists() && !Path::new("/dev/nvidiactl").exists();
        let has_rocr = listing.contains(&ROCR);
        let counts = |name: &mut &str| has_rocr && (*name == HIP || *name == CUDA && is_amd);
        let counting = listing.extract_if(.., counts).collect();
        Ok(Some(Self {
            names,
            per_worker,
            listing,
            counting,
        }))
    }

    /// Chooses one worker's GPUs, if enough are free.
    pub fn choose(&self, is_taken: impl Fn(&str) -> bool) -> Option<Vec<String>> {
        let free = self.names.iter().filter(|name| !is_taken(name));
        Some(Vec::from_iter(free.take(self.per_worker).cloned()))
            .filter(|own| own.len() == self.per_worker)
    }

    /// The variables that show a worker `own` and no others.
    pub fn variables(&self, own: &[String]) -> Vec<(&'static str, String)> {
        let numbers = Vec::from_iter((0..own.len()).map(|number| number.to_string()));
        let listing = self.listing.iter().map(|name| (*name, own.join(",")));
        let counting = self.counting.iter().map(|name| (*name, numbers.join(",")));
        listing.chain(counting).collect()
    }
}

/// The host's GPUs by number, and the variable that selects among them.
fn installed() -> (Vec<String>, Vec<&'static str>) {
    let entries = |folder| fs::read_dir(folder).into_iter().flatten().flatten();
    let nvidia = entries("/dev").filter(|entry| {
        let name = entry.file_name();
        let number = name.to_str().and_then(|name| name.strip_prefix("nvidia"));
        number.is_some_and(|number| number.parse::<u32>().is_ok())
    });
    // The driver lists processors too, with the id 0.
    let amd = entries("/sys/class/kfd/kfd/topology/nodes").filter(|node| {
        fs::read_to_string(node.path().join("gpu_id")).is_ok_and(|id| id.trim() != "0")
    });
    let (count, variable) = match nvidia.count() {
        0 => (amd.count(), ROCR),
        count => (count, CUDA),
    };
    let numbers = (0..count).map(|number| number.to_string());
    (numbers.collect(), vec![variable])
}
