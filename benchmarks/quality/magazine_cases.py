"""The command line shared by the benchmarks that run on the simulated magazine."""

from dataclasses import replace

from unbait.evaluation.simulation.comparison import summarize_episodes
from unbait.evaluation.simulation.sites.magazine import MAGAZINE_CASES, MagazineConfig
from unbait.service.file_formats.output import print_rows


def parse_case_arguments(parser, default_seed, default_seed_count):
    """Add the arguments that select cases and seeds to `parser`, and parse the command line."""
    parser.add_argument("cases", nargs="*", choices=list(MAGAZINE_CASES), help="default: all")
    parser.add_argument("--seed", type=int, default=default_seed, help="the first seed")
    parser.add_argument("--seeds", type=int, default=default_seed_count, help="the number of seeds")
    parser.add_argument("--exposures", type=int, default=MagazineConfig.exposure_count, help="per episode")
    return parser.parse_args()


def run_cases(args, run_seed):
    """Print a table for each case in `args`. `run_seed(config, seed)` returns one seed's results."""
    for case in args.cases or MAGAZINE_CASES:
        config = replace(MAGAZINE_CASES[case], exposure_count=args.exposures)
        results = [run_seed(config, seed) for seed in range(args.seed, args.seed + args.seeds)]
        print_rows([{"case": case, **row} for row in summarize_episodes(results)], "table")
