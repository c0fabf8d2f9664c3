"""The results published by Gao, Gu, Lam, Henderson and Hahnloser (EACL 2024)."""

RougeScores = tuple[float, float, float]

COUNTS = {
    "abstracts": (13_939, 1_745, 1_752),
    "premise_sentences": (69_695, 8_725, 8_760),
    "conclusion_sentences": (28_668, 3_627, 3_605),
}

ROUGE: dict[str, dict[str, RougeScores]] = {
    "T5-770M": {
        "npmi": (32.47, 13.12, 24.47),
        "nppl": (32.04, 12.66, 24.32),
        "csim": (32.43, 12.90, 24.43),
        "rand": (30.10, 11.17, 22.76),
        "first": (30.76, 11.74, 23.25),
    },
    "BART-400M": {
        "npmi": (34.18, 13.91, 24.96),
        "nppl": (33.68, 13.52, 24.73),
        "csim": (33.91, 13.47, 24.74),
        "rand": (31.32, 11.73, 22.89),
        "first": (31.79, 10.75, 22.92),
        "full": (34.16, 13.40, 24.44),
    },
    "LLaMA-v1-7B": {
        "npmi": (33.94, 14.13, 25.75),
        "nppl": (33.90, 13.99, 25.84),
        "csim": (33.75, 13.99, 25.35),
        "rand": (31.71, 12.39, 23.97),
        "first": (32.45, 12.85, 24.66),
        "full": (33.73, 13.66, 25.34),
    },
    "Galactica-6.7B": {
        "npmi": (34.87, 14.89, 26.57),
        "nppl": (34.37, 14.41, 26.18),
        "csim": (34.62, 14.54, 26.39),
        "rand": (32.93, 13.16, 25.00),
        "first": (33.26, 13.40, 25.23),
        "full": (35.50, 14.62, 26.42),
    },
    "GPT-3.5, zero-shot": {
        "npmi": (31.99, 11.17, 21.39),
        "nppl": (31.16, 10.59, 20.63),
        "csim": (31.57, 10.62, 20.90),
        "rand": (29.29, 8.87, 19.38),
        "first": (30.13, 9.33, 19.93),
        "full": (30.84, 10.25, 20.24),
    },
    "GPT-3.5, fine-tuned": {
        "npmi": (35.60, 14.89, 26.85),
        "nppl": (35.03, 14.27, 26.32),
        "csim": (35.38, 14.36, 26.56),
        "rand": (33.45, 12.80, 25.17),
        "first": (34.66, 13.54, 25.95),
        "full": (35.49, 14.58, 26.68),
    },
}

# The oracle's scores, and npmi's percentages of them.
ORACLE: dict[str, tuple[RougeScores, RougeScores]] = {
    "T5-770M": ((45.77, 24.07, 36.76), (70.94, 54.51, 66.57)),
    "BART-400M": ((46.80, 24.14, 36.54), (73.03, 57.62, 68.31)),
}

_GENERATOR_BY_SUBSTRING = {
    "openai:ft:gpt-3.5": "GPT-3.5, fine-tuned",
    "openai:gpt-3.5": "GPT-3.5, zero-shot",
    "galactica": "Galactica-6.7B",
    "llama": "LLaMA-v1-7B",
    "bart": "BART-400M",
    "t5": "T5-770M",
}


def find_counterpart(model: str | None) -> str | None:
    """Return the paper's generator of the same architecture as `model`, of any size."""
    name = str(model).rstrip("/").rpartition("/")[2].lower()
    return next((value for key, value in _GENERATOR_BY_SUBSTRING.items() if key in name), None)
