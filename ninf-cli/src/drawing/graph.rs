//! A task graph as SVG. Each task stands to the right of those that make its inputs.

use super::text::{clip, escape};

/// Tasks of one depth that are more than this take several columns.
const ROWS: usize = 20;
const ROW: usize = 24;
const BOX: usize = 16;
/// The least and the most pixels from one column to the next.
const PITCH: (usize, usize) = (4, 130);
/// The width of a label's character.
const LETTER: usize = 6;

pub struct Node<'a> {
    pub routine: &'a str,
    /// Its colour, and what that means.
    pub class: &'a str,
    pub meaning: &'a str,
    /// The positions of the tasks that make its inputs. Those that are not before it are left out.
    pub after: Vec<usize>,
}

/// It fits `width` pixels, unless it has too many columns for that.
pub fn draw(nodes: &[Node<'_>], width: usize) -> String {
    let makers = |at: usize| nodes[at].after.iter().copied().filter(move |&it| it < at);
    let (mut depths, mut levels) = (Vec::<usize>::new(), Vec::<Vec<usize>>::new());
    for at in 0..nodes.len() {
        let depth = makers(at).map(|it| depths[it] + 1).max().unwrap_or(0);
        levels.resize(levels.len().max(depth + 1), Vec::new());
        levels[depth].push(at);
        depths.push(depth);
    }
    let columns = Vec::from_iter(levels.iter().flat_map(|it| it.chunks(ROWS)));
    let pitch = (width / columns.len().max(1)).clamp(PITCH.0, PITCH.1);
    let (long, rows) = (pitch * 3 / 4, columns.iter().map(|it| it.len()).max());
    let height = rows.unwrap_or(0) * ROW;
    let mut places = vec![(0, 0); nodes.len()];
    for (column, members) in columns.iter().enumerate() {
        let top = (height - members.len() * ROW + ROW) / 2;
        for (row, &at) in members.iter().enumerate() {
            places[at] = (column * pitch, top + row * ROW);
        }
    }

    let (mut edges, mut boxes) = (String::new(), String::new());
    for (at, (node, &(x, y))) in nodes.iter().zip(&places).enumerate() {
        for (from_x, from_y) in makers(at).map(|it| (places[it].0 + long, places[it].1)) {
            let bend = (from_x + x) / 2;
            edges += &format!("M{from_x} {from_y}C{bend} {from_y} {bend} {y} {x} {y}");
        }
        let (class, meaning, routine) = (node.class, node.meaning, escape(node.routine));
        boxes += &format!(
            r#"<g class="task {class}"><title>{routine}: {meaning}</title><rect x="{x}" y="{}" width="{long}" height="{BOX}" rx="2"/>"#,
            y - BOX / 2
        );
        if let letters @ 4.. = long / LETTER {
            let name = node.routine.rsplit(['/', ':']).next().unwrap_or_default();
            let (x, y, name) = (x + long / 2, y + 4, escape(&clip(name, letters)));
            boxes += &format!(r#"<text x="{x}" y="{y}">{name}</text>"#);
        }
        boxes += "</g>";
    }
    let width = columns.len() * pitch;
    format!(
        r#"<div class="chart"><svg role="img" aria-label="The task graph" width="{width}" height="{height}"><path class="edge" d="{edges}"/>{boxes}</svg></div>"#
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_stands_right_of_its_deepest_maker_and_its_name_stays_text() {
        let node = |after: &[usize]| Node {
            routine: "<b>",
            class: "",
            meaning: "",
            after: after.to_vec(),
        };
        let svg = draw(&[node(&[]), node(&[0]), node(&[0, 1]), node(&[3, 9])], 300);
        let lefts = svg
            .split("<rect x=\"")
            .skip(1)
            .flat_map(|it| it.split('"').next());
        assert_eq!(Vec::from_iter(lefts), ["0", "100", "200", "0"]);
        assert_eq!((svg.matches('C').count(), svg.contains("<b>")), (3, false));
    }
}
