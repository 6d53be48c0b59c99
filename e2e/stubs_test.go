package e2e

// stubs are shell scripts that stand in for the programs that the manual's examples
// call. They find the repository in $REPOSITORY, and the example's /etc in $ETC.
var stubs = map[string]string{
	"srun":      launcher,
	"mpirun":    launcher,
	"apptainer": apptainer,
	"systemctl": systemctl,
	// "python train.py --data FOLDER" succeeds if it can read a matrix there.
	"python": `[[ $1 == train.py && $2 == --data ]] && test -s "$3/radicals/OH_0_2/fock_a.npy"`,
	// "make test" is what runs the examples, so the real make only plans the targets.
	"make": `PATH=${PATH#*"${0%/*}":} exec make --dry-run -C "$REPOSITORY" "$@"`,
}

// launcher stands in for srun and mpirun, and starts one task on this machine.
const launcher = `while [[ $1 == -* ]]; do shift; done; exec "$@"`

// apptainer does what `apptainer exec --fusemount "host:PROGRAM POINT" IMAGE COMMAND` does:
// it mounts POINT itself, and gives PROGRAM the descriptor and -f in the place of POINT.
const apptainer = `[[ $1 == exec && $2 == --fusemount && $3 == host:* ]]
	program=${3#host:} point=${3##* } root=$PWD/image
	shift 4
	mkdir -p "$root$point"
	exec 3<> /dev/fuse
	mount --internal-only -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 fuse "$root$point"
	trap 'umount --lazy "$root$point"; wait $!' EXIT
	${program% *} /dev/fd/3 -f &
	exec 3>&-
	"${@/#"$point"/$root$point}"`

// systemctl starts the command of the packaged unit, lists the mount, and stops it as systemd does.
const systemctl = `[[ $1 == enable && $2 == --now ]]
	unit=$REPOSITORY/packaging/${3%@*}@.service
	settings=$(sed -n "s|^EnvironmentFile=/etc\(.*\)%i|$ETC\1${3#*@}|p" "$unit")
	ARGS=$(sed -n 's/^ARGS=//p' "$settings")
	eval "exec $(sed -n 's|^ExecStart=/usr/bin/||p' "$unit")" &
	until ls "${ARGS##* }/p2"; do kill -0 $!; sleep 0.05; done
	kill $!
	wait $!`

// slurmVariables are those of the first task of a job array.
var slurmVariables = []string{
	"SLURM_JOB_ID=1", "SLURM_ARRAY_TASK_ID=0", "SLURM_ARRAY_TASK_MIN=0", "SLURM_ARRAY_TASK_MAX=15", "SLURM_ARRAY_TASK_COUNT=16",
}

// mountFstabLine calls shardfs as mount(8) does for the line in the file $0, and unmounts again.
const mountFstabLine = `read -r source point type options _ < "$0"
	[[ $type == fuse.shardfs ]]
	mkdir -p "$point"
	shardfs "$source" "$point" -o "$options"
	ls "$point/p2"
	shardfs unmount "$point"`
