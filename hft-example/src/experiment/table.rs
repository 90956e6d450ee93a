use std::fmt;

/// Numbers by row and column. `None` is shown as `none`.
pub struct Table {
    pub title: String,
    pub columns: Vec<String>,
    pub rows: Vec<(String, Vec<Option<f64>>)>,
    pub decimals: usize,
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cell = |value: &Option<f64>| value.map_or("none".to_owned(), |value| format!("{value:.*}", self.decimals));
        let rows = self.rows.iter().map(|(label, values)| (label.as_str(), values.iter().map(cell).collect()));
        let width = self.rows.iter().map(|(label, _)| label.chars().count()).max().unwrap_or(0);
        writeln!(f, "{}\n", self.title)?;
        for (label, cells) in [("", self.columns.clone())].into_iter().chain(rows) {
            write!(f, "{label:<width$}")?;
            cells.iter().try_for_each(|cell| write!(f, "{cell:>12}"))?;
            writeln!(f)?;
        }
        Ok(())
    }
}
