"""The causal graph of the paper's Fig. 3, as an SVG image."""

from gcm.plotting import style

GRAPH_WIDTH = 280  # In pixels. The labels are 14 px at this width.


def render_causal_graph(foreground_color: str) -> str:
    nodes = (("Z", 70, 45, "style", 14), ("Y", 250, 45, "class", 14), ("X", 160, 140, "image", 184))
    node_elements = "".join(
        f'<circle cx="{x}" cy="{y}" r="24" fill="none" stroke="{foreground_color}" stroke-width="2"/>'
        f'<text x="{x}" y="{y + 8}" font-size="22" font-style="italic">{symbol}</text>'
        f'<text x="{x}" y="{label_y}" font-size="16">{label}</text>'
        for symbol, x, y, label, label_y in nodes
    )
    arrowheads = "".join(
        f'<marker id="{name}" viewBox="0 0 10 10" refX="8" refY="5" markerWidth="5" markerHeight="5" orient="auto">'
        f'<path d="M0 0 10 5 0 10z" fill="{color}"/></marker>'
        for name, color in (("cause", foreground_color), ("infer", style.COUNTERFACTUAL_COLOR))
    )
    edges = "".join(
        f'<path d="{path_data}" stroke="{foreground_color}" marker-end="url(#cause)"/>'
        for path_data in ("M89 64 140 119", "M231 64 180 119")
    )
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 320 192" font-family="sans-serif" text-anchor="middle">'
        f'<defs>{arrowheads}</defs><g fill="{foreground_color}">{node_elements}</g>'
        f'<g stroke-width="2" fill="none">{edges}'
        f'<path d="M132 144Q72 136 68 74" stroke="{style.COUNTERFACTUAL_COLOR}" stroke-dasharray="5 4" '
        'marker-end="url(#infer)"/></g>'
        f'<text x="48" y="135" font-size="16" fill="{style.COUNTERFACTUAL_COLOR}">abduct</text></svg>'
    )
