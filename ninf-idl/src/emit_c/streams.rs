//! OmniRPC's `filepointer`: files that the runtime gives as paths, and the body sees as streams.

use ninf_model::{Method, Mode};

use super::expr::integer;
use super::writer::Writer;
use crate::binding::elements;
use crate::program::MethodCode;

/// Calls the function `body`, with each `filepointer` argument open meanwhile.
pub(super) fn around(method: &Method, code: &MethodCode, out: &mut Writer, body: &str) {
    let streams: Vec<_> = method
        .params
        .iter()
        .enumerate()
        .filter(|&(at, _)| code.params[at].is_stream())
        .collect();
    if streams.is_empty() {
        return out.line(format!("    {body}(ninf_glue_args);"));
    }
    for &(at, param) in &streams {
        let count = integer(&elements(param), code);
        let mode = match param.mode {
            Mode::In => "\"r\"",
            Mode::InOut | Mode::Work => "\"r+\"",
            Mode::Out => "NULL",
        };
        out.line(format!("    struct ninf_glue_streams ninf_glue_{at} = ninf_glue_open(ninf_glue_args[{at}], {count}, {mode});"));
    }
    let argument = |at: usize| match code.params[at].is_stream() {
        true => format!("ninf_glue_{at}.streams"),
        false => format!("ninf_glue_args[{at}]"),
    };
    let args: Vec<_> = (0..method.params.len()).map(argument).collect();
    out.line(format!(
        "    void *ninf_glue_opened[] = {{{}}};",
        args.join(", ")
    ));
    out.line(format!("    {body}(ninf_glue_opened);"));
    // All are saved before any is closed, since an OUT stream may be one of the IN streams.
    for (at, _) in streams.iter().filter(|(_, param)| param.mode.is_returned()) {
        out.line(format!("    ninf_glue_save(&ninf_glue_{at});"));
    }
    for (at, _) in &streams {
        out.line(format!("    ninf_glue_close(&ninf_glue_{at});"));
    }
}
