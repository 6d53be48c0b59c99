package record

import "github.com/shardfs/shardfs/internal/source"

// findAskers sets the field askers of each log. A command asks for the files of a log that
// it has written to, until it finishes a later export with another plan.
func (s *Survey) findAskers() {
	lastFinished := make(map[source.Digest]*log)
	for _, l := range s.logs {
		for command, started := range l.commands {
			if last := lastFinished[command]; l.finished && (last == nil || started > last.commands[command]) {
				lastFinished[command] = l
			}
		}
	}
	for _, l := range s.logs {
		for command, started := range l.commands {
			if last := lastFinished[command]; last == nil || last.export() == l.export() || started > last.commands[command] {
				l.askers = append(l.askers, command)
			}
		}
	}
}

// EachWritten visits the Wrote lines of the logs that wanted accepts, finished or not,
// except those of checksum lists. wanted gets a log's name, and the commands that still ask
// for its files.
func (s *Survey) EachWritten(wanted func(name Name, askers []source.Digest) bool, visit func(Line)) error {
	for _, l := range s.logs {
		if !wanted(l.Name, l.askers) {
			continue
		}
		err := s.eachPath(l, func(line Line) {
			if line.Kind == Wrote && !isList(line.Path) {
				visit(line)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}
