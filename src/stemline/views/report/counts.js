for (const [id, columns] of Object.entries(DATA)) if (columns) new Table(byId(id), columns);
