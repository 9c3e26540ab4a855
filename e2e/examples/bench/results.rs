//! Prints each figure as it is measured, and draws them all against their targets.

use std::fmt::Write;

#[derive(Default)]
pub struct Results {
    /// The name, and the figure as a share of its target.
    shares: Vec<(String, f64)>,
}

impl Results {
    /// A figure that should be at most `target`.
    pub fn at_most(&mut self, name: &str, figure: f64, target: f64, unit: &str) {
        let verdict = if figure <= target { "met" } else { "MISSED" };
        println!("  {name:<64}{figure:>9.2} {unit:<4} target {target:>7.2}  {verdict}");
        let share = if figure == 0.0 { 0.0 } else { figure / target };
        self.shares.push((name.into(), share));
    }

    /// A figure that has no target.
    pub fn note(&self, name: &str, figure: f64, unit: &str) {
        println!("  {name:<64}{figure:>9.2} {unit}");
    }

    pub fn verdict(&self) -> String {
        let met = self.shares.iter().filter(|(_, share)| *share <= 1.0).count();
        format!("{met} of {} targets met", self.shares.len())
    }

    pub fn plot(&self) -> String {
        const LEFT: f64 = 420.0;
        const TARGET: f64 = 200.0;
        let height = 20 * self.shares.len() + 40;
        let mut svg = format!(
            "<svg xmlns='http://www.w3.org/2000/svg' width='880' height='{height}' font-family='sans-serif' font-size='12'>\n\
             <rect width='100%' height='100%' fill='white'/>\n"
        );
        for (row, (name, share)) in self.shares.iter().enumerate() {
            let (y, width) = (30 + 20 * row, share.clamp(0.0, 2.0) * TARGET);
            let colour = if *share <= 1.0 { "#2b7bba" } else { "#d1603d" };
            let _ = writeln!(
                svg,
                "<text x='{}' y='{}' text-anchor='end'>{name}</text>\
                 <rect x='{LEFT}' y='{y}' width='{width:.0}' height='14' fill='{colour}'/>\
                 <text x='{:.0}' y='{1}'>{:.0}%</text>",
                LEFT - 8.0,
                y + 11,
                LEFT + width + 4.0,
                share * 100.0,
            );
        }
        let x = LEFT + TARGET;
        svg + &format!(
            "<path d='M{x} 24V{height}' stroke='#444' stroke-dasharray='3'/>\n\
             <text x='{x}' y='18' text-anchor='middle'>target (shorter is better)</text>\n</svg>\n"
        )
    }
}
